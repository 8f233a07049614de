"""Replacements for what the judge imports and a reproduction cannot count on. None of them holds a pass rule.

Only the reproduction's copy of the judge imports these. A user's kernel still gets the real libraries.
"""
