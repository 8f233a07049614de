"""The pass rules of other tools and of Ascend's published standards, which `--standard NAME` selects.

Each `*_rule.py` computes a rule as its source does, quirks included. `tools.py`, `ascend.py` and `tolerance.py` wrap
those as standards. docs/reference/standards.md lists them.
"""
