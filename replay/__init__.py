"""Devices and the replay engine."""
