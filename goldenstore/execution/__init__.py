"""Runs programs: on the CPU when recording, on the device when replaying."""
