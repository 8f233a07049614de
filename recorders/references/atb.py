"""Registers the reference of each ATB operation. They live beside their rules, under `recorders/atb/operations`."""

from goldenstore.recorders.atb.kernels import atb_references
from goldenstore.recorders.references import reference

for op, function in atb_references().items():
    reference(op)(function)
