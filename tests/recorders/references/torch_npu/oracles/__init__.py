"""A second statement of each fused operator, in stock torch operators and plain loops, that shares no code.

An oracle has its operator's name and gets float64 copies of the floating arguments. It covers the modes of the
built-in suites. It returns quantised values before their rounding and packing. It leaves out what the operator does
not define: None for a whole result, too few rows for a tail, NaN for single elements.
"""

import importlib
import pkgutil

ORACLES = {
    f"torch_npu.{name}": function
    for module in pkgutil.iter_modules(__path__)
    for name, function in vars(importlib.import_module(f"{__name__}.{module.name}")).items()
    if name.startswith(("npu_", "_npu_", "scatter_update"))
}
