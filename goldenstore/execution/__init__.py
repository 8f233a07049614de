"""Runs a case's program: on the CPU when recording, and on the device under test when replaying.

`placement` builds the input tensors, `operators` chooses the function for each step, and `executor` calls them. Nothing
here decides whether an output is right.
"""
