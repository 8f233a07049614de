"""CPU references for operators that torch cannot run on the CPU.

A reference computes the expected result of an operator. To add one, put a function decorated with `reference` in any
module below this package. Every module is imported, so there is no list to edit.

- `torch_npu` has the references of torch_npu's fused operators.
- `vllm_ascend` has those of vllm-ascend's own operators.
- `atb` has the operations of the Ascend Transformer Boost library, which are classes: see `atb.operation`.
- `maths` has the formulas that they share.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, Literal, TypeVar

Reference = Callable[..., Any]
Function = TypeVar("Function", bound=Reference)

_built_in: dict[str, Reference] = {}


def reference(
    op: str, *, intermediates: Literal["any", "float32", "float32 forward"] = "any"
) -> Callable[[Function], Function]:
    """Returns a decorator that registers a function as the CPU reference of an operator.

    The function has the device operator's signature, and takes and returns tensors in the operator's own dtypes. The
    recorder takes care of higher precision, `out=` and gradients. For bad arguments the function raises what the
    operator raises, and for a mode that it does not model it raises `Unsupported`.

    `golden ops` shows the function's docstring: the first paragraph, and any that start with `Modes:` or `Refuses:`,
    whose items are separated by semicolons.

    Args:
        op: The operator's full name as a program calls it, such as `torch_npu.npu_rms_norm`.
        intermediates: How the real kernel computes. With `any`, it may round every step to the output's dtype. With
            `float32`, it rounds to 16 bits only where the function casts. `float32 forward` says that of the forward
            kernel alone, for an operator whose backward kernel rounds in other places or reads a rounded result.

    Example:
        @reference("torch_npu.npu_fast_gelu")
        def npu_fast_gelu(input: Tensor) -> Tensor:
            x = widen(input)
            return (x * torch.sigmoid(1.702 * x)).to(input.dtype)
    """

    def register(function: Function) -> Function:
        from goldenstore.recorders.calibration import computed_in_float32  # Here, as `--help` must not load torch.

        fused = computed_in_float32(function, gradient=intermediates == "float32")
        _built_in[op] = function if intermediates == "any" else fused
        return function

    return register


@functools.cache
def all_references() -> dict[str, Reference]:
    """Returns every reference by its operator's name.

    One that is installed under the entry-point group `goldenstore.references` replaces a built-in one of the same name.
    """
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    return {**_built_in, **{point.name: point.load() for point in entry_points(group="goldenstore.references")}}
