"""The case files of the Ascend Transformer Boost library (ATB) as a source of cases.

The rules and references of ATB's operations are in `recorders.references.atb`.
"""
