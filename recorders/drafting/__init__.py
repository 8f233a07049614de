"""Turns one call into a case with expected outputs."""
