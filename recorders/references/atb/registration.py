"""Registers the reference of each ATB operation. They live beside their rules, under `recorders/atb/operations`."""

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.atb.kernels import atb_references

for op, function in atb_references().items():
    reference(op)(function)
