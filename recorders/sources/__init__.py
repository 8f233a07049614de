"""Readers for the forms in which people already have their test cases.

Each source lists its input as plans. A plan has a case's id and operator, and a function that builds its tensors later,
in a worker. `listing` picks the source for each path or `scheme:` argument, and is where a new one is registered.
"""
