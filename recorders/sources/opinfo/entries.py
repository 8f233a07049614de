"""Reads OpInfo, PyTorch's table of operators, and finds the public torch call that each sample stands for."""

import functools
import inspect
import warnings
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from goldenstore.errors import SourceError, Unsupported
from goldenstore.recorders.drafting.operator_names import is_allowed, public_name, without_defaults


class PublicCall(NamedTuple):
    """A call by the operator's public name, which a bundle can store and replay can look up."""

    op: str
    args: list[Any]
    kwargs: dict[str, Any]


@functools.cache
def entries() -> dict[str, Any]:
    """Returns OpInfo's entries by name. A variant's name follows a dot, as in `div.floor_rounding`."""
    try:
        # The import forbids any later change of torch.backends' flags, unless it happens in this block.
        with warnings.catch_warnings(), torch.backends.__allow_nonbracketed_mutation():
            warnings.simplefilter("ignore")
            from torch.testing._internal.common_methods_invocations import op_db
    except ModuleNotFoundError as error:
        raise SourceError(f"opinfo: needs the package {error.name}; pip install '.[opinfo]'") from error
    return {".".join(filter(None, (entry.name, entry.variant_test_name))): entry for entry in op_db}


def cpu_dtypes(entry: Any) -> set[str]:
    return {str(dtype).removeprefix("torch.") for dtype in entry.supported_dtypes("cpu")}


def operator_name(entry: Any) -> str:
    name = entry.name
    guesses = (f"torch.{name}", f"torch.Tensor.{name}", f"torch.Tensor.{name}_", f"torch.ops.aten.{name}")
    return public_name(entry.op) or next(filter(is_allowed, guesses), name if "torch." in name else guesses[0])


def public_call(entry: Any, sample: Any) -> PublicCall:
    """Returns the call that a sample makes.

    Some entries wrap their operator to reorder or prepare its arguments. Replay has no such wrappers, so the wrapper is
    run until it calls the operator, and that call is taken.
    """
    args = [sample.input, *sample.args]
    if name := public_name(entry.op):
        return PublicCall(name, args, dict(sample.kwargs))
    if inspect.isfunction(entry.op) and is_allowed(operator_name(entry)):
        try:
            with _Interception(entry.name.rpartition(".")[2]):
                entry.op(*args, **sample.kwargs)
        except _Reached as reached:
            return reached.args[0]
        except (RuntimeError, TypeError, ValueError):
            pass  # Refused before the call could be seen, as an error input may be.
        return PublicCall(operator_name(entry), args, dict(sample.kwargs))
    raise Unsupported("a bundle may not call this operator")


class _Reached(BaseException):
    """Carries the intercepted call out of its wrapper, before the operator can write to its arguments."""


class _Interception(TorchFunctionMode):
    """A function mode that raises `_Reached` when the wanted operator, or its in-place form, is called."""

    def __init__(self, wanted: str) -> None:
        super().__init__()
        self._wanted = {wanted, f"{wanted}_"}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = public_name(func)
        if name and self._wanted & set(name.split(".")):
            raise _Reached(PublicCall(name, list(args), without_defaults(func, kwargs or {})))
        return func(*args, **(kwargs or {}))
