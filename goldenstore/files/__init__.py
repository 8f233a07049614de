"""Careful handling of the ordinary files that people give golden or get from it."""
