"""Turns one operator call into a case with expected outputs.

A source describes the call with a `ProgramBuilder` and wraps it in a `Draft`: a case that has inputs but no
expectations yet. `record_case` then runs the draft on the CPU and adds the expected outputs and their tolerances.
"""
