"""A second statement of each fused operator, in stock torch operators and plain loops, that shares no code.

An oracle has its operator's name and gets float64 copies of the floating arguments. It covers the modes of the
built-in suites. It returns quantised values before their rounding and packing. It leaves out what the operator does
not define: None for a whole result, too few rows for a tail, NaN for single elements.
"""

from tests.recorders.references.torch_npu.oracles import attention, movement, products, serving, vectors

ORACLES = {
    f"torch_npu.{name}": function
    for module in (attention, movement, products, serving, vectors)
    for name, function in vars(module).items()
    if name.startswith(("npu_", "_npu_", "scatter_update"))
}
