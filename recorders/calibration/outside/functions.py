"""NumPy's arithmetic, in torch operators.

NumPy decides each result's dtype: it is asked with one-element stand-ins for the arguments. A translation names every
argument that it understands, so a call with any other is not followed, and is never followed wrongly.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import names
from goldenstore.recorders.calibration.outside import moves
from goldenstore.recorders.calibration.outside.arrays import FollowedArray, replaced, tensor_of, torch_dtype
from goldenstore.recorders.calibration.refusal import NotCovered

_SAME_NAMES = names("""
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor ceil copysign
    cos cosh deg2rad divide erf erfc erfinv exp exp2 expm1 floor floor_divide fmax fmin fmod greater greater_equal
    heaviside hypot i0 isfinite isinf isnan less less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and
    logical_not logical_or logical_xor logit matmul maximum minimum multiply negative not_equal positive rad2deg
    reciprocal remainder signbit sin sinh sqrt square subtract tan tanh trunc
    """)
_UFUNCS: dict[str, Callable[..., Tensor]] = {name: getattr(torch, name) for name in _SAME_NAMES} | {
    "conjugate": torch.conj_physical,
    "degrees": torch.rad2deg,
    "equal": torch.eq,
    "expit": torch.sigmoid,
    "fabs": torch.abs,
    "float_power": torch.pow,
    "gammaln": torch.lgamma,
    "invert": torch.bitwise_not,
    "left_shift": torch.bitwise_left_shift,
    "ndtr": torch.special.ndtr,
    "power": torch.pow,
    "psi": torch.digamma,
    "radians": torch.deg2rad,
    "right_shift": torch.bitwise_right_shift,
    "rint": torch.round,
    "sign": lambda x: torch.where(x.isnan(), x, x.sign()),
}
"""By the ufunc's name. Those of `scipy.special` arrive here as NumPy's own do."""
_TAKE_A_NUMBER = names("add divide multiply power subtract")
"""With a number as their second operand, these are followed as `x * 0.3` is in torch: a kernel may round it."""
_UFUNC_REDUCTIONS = {
    ("add", "reduce"): np.sum,
    ("add", "accumulate"): np.cumsum,
    ("multiply", "reduce"): np.prod,
    ("maximum", "reduce"): np.max,
    ("minimum", "reduce"): np.min,
}
_HAS_FLOAT16_KERNELS = torch.__version__ >= "2.3"


def translated(function: Any, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """What a NumPy function or a ufunc's method returns for followed arrays. Raises `NotCovered` if it is unknown."""
    name, kwargs = function.__name__, dict(kwargs)
    if (out := kwargs.pop("out", None)) is not None:
        target = out[0] if isinstance(out, tuple) else out
        where = kwargs.pop("where", True) if isinstance(function, np.ufunc) and method == "__call__" else True
        if not isinstance(target, FollowedArray):
            # An array made out of our sight cannot be written to, and `+=` on it may have other names to show in.
            raise NotCovered
        result = translated(function, method, args, kwargs)
        target[...] = result if where is True else _where(where, result, target)
        return target
    if isinstance(function, np.ufunc):
        if (name, method) in _UFUNC_REDUCTIONS and len(args) == 1:
            return translated(_UFUNC_REDUCTIONS[name, method], "__call__", args, {"axis": 0} | kwargs)
        if (name, method) == ("add", "at"):
            return _checked(_add_at, args, kwargs)
        if method != "__call__" or name not in _UFUNCS or kwargs.keys() - {"dtype"}:
            raise NotCovered
        return _ufunc(function, *args, **kwargs)
    if function in _FUNCTIONS:
        return _checked(_FUNCTIONS[function], args, kwargs)
    if args and function.__module__.startswith("numpy"):
        if name in moves.VIEWS and isinstance(args[0], FollowedArray) and not (name.startswith("atleast") and args[1:]):
            return moves.viewed(function, *args, **kwargs)
        if name in moves.COPIES | moves.JOINS:
            rest, kwargs = replaced((args[1:], kwargs), np.asarray)
            return (moves.joined if name in moves.JOINS else moves.copied)(function, args[0], *rest, **kwargs)
    raise NotCovered


_signature = functools.cache(inspect.signature)


def _checked(translation: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    try:
        _signature(translation).bind(*args, **kwargs)
    except TypeError as error:
        raise NotCovered from error
    result = translation(*args, **kwargs)
    return _followed(result) if isinstance(result, Tensor) else result


def _followed(tensor: Tensor) -> FollowedArray:
    return FollowedArray(tensor, is_scalar=tensor.dim() == 0)


def _is_number(value: Any) -> bool:
    """Whether this is a real number of Python or NumPy, and not a followed one."""
    return issubclass(type(value), int | float | complex | np.number | np.bool_)


def _stand_in(value: Any) -> Any:
    """Something with one element that has the same say in a result's dtype."""
    if _is_number(value):
        return value
    array = value if isinstance(value, FollowedArray | np.ndarray) else FollowedArray(tensor_of(value))
    return array.dtype.type(1).item() if getattr(array, "is_python", False) else np.ones((1,) * array.ndim, array.dtype)


def _operand(value: Any, dtype: torch.dtype) -> Tensor:
    tensor = tensor_of(value).to(dtype)
    # NumPy has no float16 arithmetic either. It works in float32, and rounds the result.
    return tensor.float() if dtype == torch.float16 and not _HAS_FLOAT16_KERNELS else tensor


def _common_dtype(*values: Any) -> torch.dtype:
    return torch_dtype(np.result_type(*map(_stand_in, values)))


def _ufunc(ufunc: np.ufunc, *args: Any, **kwargs: Any) -> FollowedArray:
    name, dtype = ufunc.__name__, torch_dtype(ufunc(*map(_stand_in, args), **kwargs).dtype)
    working = _common_dtype(*args) if dtype == torch.bool or name == "absolute" else dtype
    if name in ("greater", "greater_equal", "less", "less_equal", "equal", "not_equal"):
        # An integer array may be compared with a number beyond its range, which a cast would wrap round.
        working = working if working.is_floating_point or working.is_complex else torch.int64
    operands: list[Any] = list(args[::-1] if name in ("add", "multiply") and _is_number(args[0]) else args)
    if name in _TAKE_A_NUMBER and _is_number(operands[1]) and (working.is_floating_point or working.is_complex):
        operands = [_operand(operands[0], working), np.asarray(operands[1]).item() * 1]
    elif name in ("divide", "subtract") and _is_number(operands[0]) and working.is_floating_point:
        second = _operand(operands[1], working)
        operands = [torch.tensor(float(operands[0]), dtype=torch.promote_types(working, torch.float32)), second]
    else:
        operands = [_operand(x, working) for x in operands]
    result = _followed(_UFUNCS[name](*operands).to(dtype))
    result.is_python = dtype != torch.bool and all(type(_stand_in(x)) in (int, float) for x in args)
    return result


def _axes(tensor: Tensor, axis: Any) -> tuple[int, ...]:
    if isinstance(axis, tuple) and not axis:
        raise NotCovered
    return tuple(range(tensor.dim())) if axis is None else axis if isinstance(axis, tuple) else (int(axis),)


def _accumulated(function: Any, a: Any, dtype: Any) -> tuple[Tensor, torch.dtype]:
    """The terms of a sum or a product, and its dtype. A narrow `dtype` rounds the result, and not each term."""
    result = torch_dtype(function(np.ravel(_stand_in(a)), dtype=dtype).dtype)
    own = tensor_of(a).dtype
    return _operand(a, torch.promote_types(own, result) if result.is_floating_point else result), result


def _total(function: Any, reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def translation(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
        terms, result = _accumulated(function, a, dtype)
        return reduce(terms, _axes(terms, axis), keepdims).to(result)

    return translation


def _product(terms: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    return _over_axes(torch.prod, terms, axes, keepdims)


def _over_axes(reduce: Callable[..., Tensor], tensor: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    for axis in sorted((axis % max(tensor.dim(), 1) for axis in axes), reverse=True):
        tensor = reduce(tensor, axis, keepdims)
    return tensor


def _spread(function: Any, reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def translation(a: Any, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
        terms, result = _accumulated(function, a, dtype)
        if tensor_of(a).is_complex():
            raise NotCovered
        return reduce(terms, _axes(terms, axis), correction=ddof, keepdim=keepdims).to(result)

    return translation


def _running(function: Any, accumulate: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def translation(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
        terms, result = _accumulated(function, a, dtype)
        return accumulate(terms.reshape(-1) if axis is None else terms, axis or 0).to(result)

    return translation


def _extreme(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def translation(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        return reduce(tensor_of(a), _axes(tensor_of(a), axis), keepdims)

    return translation


def _place_of(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def translation(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        keys = tensor_of(a)
        return find(keys.to(torch.uint8) if keys.dtype == torch.bool else keys, axis, keepdims)

    return translation


def _sorted(part: int) -> Callable[..., Tensor]:
    def translation(a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Tensor:
        keys = tensor_of(a).reshape(-1) if axis is None else tensor_of(a)
        return keys.sort(dim=axis or 0, stable=bool(stable) or kind in ("stable", "mergesort"))[part]

    return translation


def _contraction(contract: Callable[..., Tensor], *operands: Any) -> Tensor:
    dtype = torch_dtype(np.result_type(*(FollowedArray(tensor_of(x)).dtype for x in operands)))
    return contract(*(_operand(x, dtype) for x in operands)).to(dtype)


def _dot(a: Any, b: Any) -> Any:
    if not (np.ndim(a) and np.ndim(b)):
        return _contraction(torch.mul, a, b)
    return _tensordot(a, b, ([-1], [max(np.ndim(b) - 2, 0)]))


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    dims = axes if isinstance(axes, int) else [np.atleast_1d(side).tolist() for side in axes]
    return _contraction(lambda x, y: torch.tensordot(x, y, dims), a, b)


def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Tensor:
    return _contraction(functools.partial(torch.einsum, subscripts), *operands)


def _where(condition: Any, x: Any, y: Any) -> FollowedArray:
    dtype = torch_dtype(np.where(True, _stand_in(x), _stand_in(y)).dtype)
    return FollowedArray(torch.where(tensor_of(condition).bool(), tensor_of(x).to(dtype), tensor_of(y).to(dtype)))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Tensor:
    bounds = [min if a_min is None else a_min, max if a_max is None else a_max]
    dtype = _common_dtype(a, *(bound for bound in bounds if bound is not None))
    if all(bound is None or _is_number(bound) for bound in bounds):
        return _operand(a, dtype).clamp(*(np.asarray(bound).item() for bound in bounds)).to(dtype)
    return _operand(a, dtype).clamp(*(None if x is None else _operand(x, dtype) for x in bounds)).to(dtype)


def _round(a: Any, decimals: int = 0) -> Tensor:
    own = tensor_of(a).dtype
    tensor = _operand(a, own)
    if decimals and not own.is_floating_point:
        raise NotCovered
    return (tensor.round() if decimals == 0 else (tensor * 10.0**decimals).round() / 10.0**decimals).to(own)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    own = tensor_of(x)
    if own.is_complex() or (ord is not None and len(_axes(own, axis)) != 1):
        raise NotCovered
    dtype = own.dtype if own.is_floating_point() else torch.float64
    return torch.linalg.vector_norm(_operand(x, dtype), 2 if ord is None else ord, axis, keepdims).to(dtype)


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    array = FollowedArray(tensor_of(a).reshape(-1) if axis is None else tensor_of(a))
    return array[(*[slice(None)] * ((axis or 0) % array.ndim), indices)].copy()


def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Tensor:
    source, places = tensor_of(arr), tensor_of(indices).long()
    return torch.take_along_dim(source, _from_start(places, source.shape[axis]), axis)


def _put_along_axis(arr: FollowedArray, indices: Any, values: Any, axis: int) -> None:
    places = _from_start(tensor_of(indices).long(), arr.shape[axis])
    places = places.expand([-1 if n == axis % arr.ndim else size for n, size in enumerate(arr.shape)])
    arr[...] = arr.tensor.scatter(axis, places, tensor_of(values).to(arr.tensor.dtype).expand(places.shape))


def _from_start(places: Tensor, length: int) -> Tensor:
    return places % length if (places < 0).any() else places


def _add_at(a: FollowedArray, indices: Any, b: Any) -> None:
    places = tuple(map(tensor_of, indices if isinstance(indices, tuple) else (indices,)))
    a[...] = a.tensor.index_put(places, tensor_of(b).to(a.tensor.dtype), accumulate=True)


def _like(make: Callable[..., Tensor]) -> Callable[..., FollowedArray]:
    def translation(a: Any, dtype: Any = None, *, shape: Any = None) -> FollowedArray:
        size = a.shape if shape is None else np.atleast_1d(shape).tolist()
        return FollowedArray(make(size, dtype=torch_dtype(dtype or a.dtype)))

    return translation


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> FollowedArray:
    return FollowedArray(tensor_of(fill_value).to(torch_dtype(dtype or a.dtype)).expand(a.shape).contiguous().clone())


def _diff(a: Any, n: int = 1, axis: int = -1) -> Tensor:
    return torch.diff(tensor_of(a), n, axis)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    operator.getitem: moves.getitem,
    operator.setitem: moves.setitem,
    np.pad: moves.pad,
    np.sum: _total(np.sum, torch.sum),
    np.mean: _total(np.mean, torch.mean),
    np.prod: _total(np.prod, _product),
    np.var: _spread(np.var, torch.var),
    np.std: _spread(np.std, torch.std),
    np.cumsum: _running(np.cumsum, torch.cumsum),
    np.cumprod: _running(np.cumprod, torch.cumprod),
    **dict.fromkeys((np.max, np.amax), _extreme(torch.amax)),
    **dict.fromkeys((np.min, np.amin), _extreme(torch.amin)),
    np.all: _extreme(lambda x, axes, keepdims: _over_axes(torch.all, x.bool(), axes, keepdims)),
    np.any: _extreme(lambda x, axes, keepdims: _over_axes(torch.any, x.bool(), axes, keepdims)),
    np.count_nonzero: _extreme(lambda x, axes, keepdims: (x != 0).sum(axes, keepdims)),
    np.argmax: _place_of(torch.argmax),
    np.argmin: _place_of(torch.argmin),
    np.sort: _sorted(0),
    np.argsort: _sorted(1),
    np.dot: _dot,
    np.tensordot: _tensordot,
    np.einsum: _einsum,
    np.outer: lambda a, b: _contraction(lambda x, y: torch.outer(x.reshape(-1), y.reshape(-1)), a, b),
    np.linalg.norm: _norm,
    np.where: _where,
    np.clip: _clip,
    **dict.fromkeys((np.round, np.around), _round),
    np.diff: _diff,
    np.nan_to_num: lambda x, *, nan=0.0, posinf=None, neginf=None: tensor_of(x).nan_to_num(nan, posinf, neginf),
    np.real: lambda val: val.tensor.real,
    np.imag: lambda val: val.tensor.imag if val.tensor.is_complex() else torch.zeros_like(val.tensor),
    np.take: _take,
    np.take_along_axis: _take_along_axis,
    np.put_along_axis: _put_along_axis,
    np.copy: lambda a, order="C": FollowedArray(a.tensor.clone(memory_format=torch.contiguous_format)),
    np.copyto: lambda dst, src: moves.setitem(dst, ..., src),
    np.zeros_like: _like(torch.zeros),
    np.ones_like: _like(torch.ones),
    np.empty_like: _like(torch.empty),
    np.full_like: _full_like,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: math.prod(a.shape) if axis is None else a.shape[axis],
    np.result_type: lambda *parts: np.result_type(*replaced(parts, _stand_in)),
}
