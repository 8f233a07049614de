"""Sees every selected case through a worker process to exactly one result."""
