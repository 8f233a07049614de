"""Strict stand-ins for the two ways into ATB, written from its source. Their values come from the references."""
