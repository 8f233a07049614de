"""Records the operator calls of a running program."""
