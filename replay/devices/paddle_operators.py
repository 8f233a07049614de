"""Maps torch's operators to Paddle's. Each entry has torch's signature, less the arguments that Paddle treats
otherwise.
"""

import inspect
from collections.abc import Callable
from typing import Any

import paddle
import torch
from paddle.nn import functional

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import Operator
from goldenstore.execution.error_text import describe_error
from goldenstore.execution.tensors import dtype_name
from goldenstore.execution.trees import leaves

_UNARY = (
    "abs", "acos", "asin", "atan", "ceil", "cos", "cosh", "erf", "exp", "expm1", "floor", "log", "log10", "log1p",
    "log2", "neg", "reciprocal", "rsqrt", "sin", "sinh", "sqrt", "square", "tan", "tanh", "trunc",
)  # fmt: skip
_BINARY = {
    "add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "maximum": "maximum", "minimum": "minimum",
    "bmm": "bmm", "dot": "dot", "mv": "mv",
}  # fmt: skip


def _call(function: Callable[..., Any], *args: Any, **optional: Any) -> Any:
    """Passes `out=` and `out_dtype=` where they are given, to the builds of Paddle that have them."""
    given = {name: value for name, value in optional.items() if value is not None}
    for name in sorted(given.keys() - inspect.signature(function).parameters.keys(), reverse=True):
        raise Unsupported(f"Paddle {paddle.__version__}'s {function.__name__} has no {name}=")
    if "out_dtype" in given:
        given["out_dtype"] = getattr(paddle, dtype_name(given["out_dtype"]))
    if "out" in given and not given["out"].is_contiguous():
        raise Unsupported("Paddle writes out= as if it were contiguous")
    return function(*args, **given)


def _unary(function: Callable[..., Any]) -> Operator:
    return lambda input, *, out=None: _call(function, input, out=out)


def _binary(function: Callable[..., Any]) -> Operator:
    def call(input: Any, other: Any, *, out: Any = None) -> Any:
        if not isinstance(input, paddle.Tensor) or not isinstance(other, paddle.Tensor):
            raise Unsupported("scalar operands are not mapped to Paddle")
        return _call(function, input, other, out=out)

    return call


def _reduction(function: Callable[..., Any]) -> Operator:
    return lambda input, dim=None, keepdim=False: function(input, axis=None if dim == () else dim, keepdim=keepdim)


def _mm(input: Any, mat2: Any, out_dtype: torch.dtype | None = None, *, out: Any = None) -> Any:
    return _call(paddle.mm, input, mat2, out_dtype=out_dtype, out=out)


def _cat(tensors: Any, dim: int = 0, *, out: Any = None) -> Any:
    return _call(paddle.concat, list(tensors), dim, out=out)


_TORCH: dict[str, Operator] = {
    **{name: _unary(getattr(paddle, name)) for name in _UNARY},
    **{name: _binary(getattr(paddle, own)) for name, own in _BINARY.items()},
    **{name: _reduction(getattr(paddle, name)) for name in ("sum", "mean", "amax", "amin", "logsumexp")},
    "mm": _mm,
    "matmul": lambda input, other, *, out=None: _call(paddle.matmul, input, other, False, False, out=out),
    "addmm": lambda input, mat1, mat2, *, beta=1, alpha=1, out=None: _call(
        paddle.addmm, input, mat1, mat2, beta, alpha, out=out
    ),
    "Tensor.addmm_": lambda input, mat1, mat2, *, beta=1, alpha=1: paddle.addmm_(input, mat1, mat2, beta, alpha),
    "cat": _cat,
    "concat": _cat,
    "stack": lambda tensors, dim=0: paddle.stack(list(tensors), dim),
    "cumsum": lambda input, dim: paddle.cumsum(input, dim),
    "topk": lambda input, k, dim=-1, largest=True: paddle.topk(input, k, dim, largest),
    "sigmoid": _unary(functional.sigmoid),
    "softmax": lambda input, dim: functional.softmax(input, dim),
    "log_softmax": lambda input, dim: functional.log_softmax(input, dim),
    "nn.functional.softmax": lambda input, dim: functional.softmax(input, dim),
    "nn.functional.relu": _unary(functional.relu),
    "nn.functional.silu": _unary(functional.silu),
    "nn.functional.gelu": lambda input, approximate="none": functional.gelu(input, approximate == "tanh"),
    "nn.functional.linear": lambda input, weight, bias=None: functional.linear(input, weight.T, bias),
    "nn.functional.layer_norm": lambda input, normalized_shape, weight=None, bias=None, eps=1e-5: functional.layer_norm(
        input, list(normalized_shape), weight, bias, eps
    ),
}
_OWN: dict[str, Operator] = {"paddle.mm": _mm}
_ANY_DTYPE = ("cat", "concat", "stack")


def find_paddle_operator(op: str) -> Operator:
    """Paddle's counterpart of a torch operator. Both this and the result raise `Unsupported` for what is not mapped."""
    if op in _OWN:
        return _OWN[op]
    name = op.removeprefix("torch.")
    if name not in _TORCH:
        raise Unsupported(f"{op} is not mapped to Paddle")
    function, signature = _TORCH[name], inspect.signature(_TORCH[name])

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            lack = f"this form of {op} is not mapped to Paddle"
            raise Unsupported(lack, raised=describe_error(error)) from None
        operands = leaves([args, {key: value for key, value in kwargs.items() if key != "out"}])
        tensors = [x for x in operands if isinstance(x, paddle.Tensor)]
        if len({x.dtype for x in tensors}) > 1 or not (
            name in _ANY_DTYPE or all(x.is_floating_point() for x in tensors)
        ):
            raise Unsupported("Paddle does not promote dtypes as torch does")
        return function(*args, **kwargs)

    return call
