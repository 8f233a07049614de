"""The error that each kind of operator gives its result."""
