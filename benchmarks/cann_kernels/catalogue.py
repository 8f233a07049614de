"""Every family's table in one list."""

from benchmarks.cann_kernels import (
    activations,
    attention,
    library,
    matmuls,
    norms,
    quantisers,
    rotary,
    routing,
    softmaxes,
)

_FAMILIES = (library, activations, softmaxes, norms, rotary, quantisers, matmuls, routing, attention)

ENTRIES = [entry for family in _FAMILIES for entry in family.ENTRIES]
