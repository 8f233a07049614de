"""Registers every operation in `operations` as a reference, under a name such as `atb.LinearOperation`."""

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.atb.kernels import atb_references

for op, function in atb_references().items():
    reference(op)(function)
