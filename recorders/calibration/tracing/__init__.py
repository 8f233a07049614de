"""Follows a reference operator by operator, keeping an error estimate beside every tensor."""
