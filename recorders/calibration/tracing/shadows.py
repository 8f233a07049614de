"""Stores the estimate of each live tensor.

A shadow belongs to a tensor's storage and is indexed as the storage is. A view therefore finds its part of the estimate
by its own strides, and a write through one view shows in all the others.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from goldenstore.recorders.calibration.estimate import UNSPECIFIED, Estimate
from goldenstore.recorders.calibration.passes import greatest, least
from goldenstore.recorders.calibration.precision import Precision, is_continuous, part_dtype
from goldenstore.verdict.floats import widen

_SWEEP_AFTER = 1 << 18
"""Elements stored, with a thousand charged for each storage, between looks for the storages that have been freed."""


class Untraceable(Exception):
    """The computation does something that an estimate cannot follow."""


@dataclass
class _Shadow:
    dtype: torch.dtype
    """Of a complex storage, that of its parts."""
    planes: dict[str, Tensor] = field(default_factory=dict)
    """Flat tensors that are indexed as the storage is."""
    private: bool = False
    """The planes have been copied, so no other shadow has the same memory and they may be written in part."""
    shared: bool = False
    addends: tuple[tuple[object, ...], tuple[Tensor, Tensor]] | None = None


class Shadows:
    """The shadows of one traced run. A tensor with no shadow is exact."""

    def __init__(self) -> None:
        self._shadows: dict[StorageWeakRef, _Shadow] = {}
        self._stored = 0

    def has(self, tensor: Tensor) -> bool:
        return bool(self._shadows) and key(tensor) in self._shadows

    def read(self, tensor: Tensor, precision: Precision) -> Estimate:
        shadow = self._shadows.get(key(tensor))
        if shadow is None or tensor.numel() == 0:
            return Estimate(precision, tensor.detach(), dtype=tensor.dtype)
        if shadow.dtype != part_dtype(tensor.dtype):
            return _reinterpreted(tensor, shadow, precision)
        _grow(shadow, tensor)
        planes = {name: _view(plane, tensor) for name, plane in shadow.planes.items()}
        if shadow.private:  # These planes are changed in place, and the caller may keep what it reads.
            planes = {name: plane.clone() for name, plane in planes.items()}
        planes |= {name: _as_seen_by(tensor, plane) for name, plane in planes.items() if _is_signed(name)}
        value, variance, origin = planes.get("value"), planes.get("variance"), planes.get("origin")
        if tensor.is_complex():
            variance, origin = None if variance is None else variance.amax(-1), None
        if variance is not None and not _any(variance):
            variance = None
        if origin is not None and not _any(origin):
            origin = None
        estimate = Estimate(precision, tensor.detach() if value is None else value, variance, origin=origin)
        estimate.dtype = tensor.dtype
        if variance is not None:
            estimate.shared = shadow.shared
            estimate.errors = [planes[f"error{run}"] for run in range(precision.runs)] if "error0" in planes else None
            if "below" in planes and not tensor.is_complex():
                # A span is lost where an element without one has been written into the same storage.
                below, above = planes["below"], planes["above"]
                if not ((variance > 0) & (below == above) & variance.isfinite()).any():
                    estimate.span = (estimate.wide + below, estimate.wide + above)
            if shadow.addends is not None and shadow.addends[0] == _layout(tensor):
                estimate.addends = shadow.addends[1]
        return estimate

    def write(self, tensor: Tensor, estimate: Estimate, fresh: bool) -> None:
        """`fresh` says that the tensor has just been made, so that no other view of its storage exists."""
        if tensor.numel() == 0:
            return
        covers = tensor.numel() * tensor.element_size() == tensor.untyped_storage().nbytes() and (
            fresh or tensor.is_contiguous()
        )
        shadow = self._shadows.get(key(tensor))
        if shadow is not None and (covers or shadow.dtype != part_dtype(tensor.dtype)):
            del self._shadows[key(tensor)]
            shadow = None
        if shadow is None:
            if estimate.is_exact:
                return
            self._sweep(tensor.numel())
            shadow = self._shadows[key(tensor)] = _Shadow(part_dtype(tensor.dtype))
        elif not shadow.private:
            shadow.planes, shadow.private = {name: plane.clone() for name, plane in shadow.planes.items()}, True
        _grow(shadow, tensor)
        shadow.shared |= estimate.shared
        shadow.addends = (_layout(tensor), estimate.addends) if estimate.addends and fresh else None
        planes = {"variance": estimate.variance, "origin": estimate.origin}
        if is_continuous(tensor.dtype) and (estimate.variance is not None or "value" in shadow.planes):
            planes["value"] = estimate.wide
        planes |= {f"error{run}": error for run, error in enumerate(estimate.errors or ())}
        if estimate.span is not None:
            planes["below"], planes["above"] = (
                (bound - estimate.wide).nan_to_num(0.0, 0.0, 0.0) for bound in estimate.span
            )
        for name in planes.keys() | shadow.planes.keys():
            _write_plane(shadow, name, planes.get(name), tensor, covers)

    def _sweep(self, elements: int) -> None:
        self._stored += elements + 1000
        if self._stored > _SWEEP_AFTER + 1000 * len(self._shadows):
            self._shadows = {storage: shadow for storage, shadow in self._shadows.items() if not storage.expired()}
            self._stored = 0


def key(tensor: Tensor) -> StorageWeakRef:
    if tensor.layout != torch.strided or tensor.is_quantized:
        raise Untraceable(f"a {tensor.layout} or quantised tensor")
    return StorageWeakRef(tensor.untyped_storage())


def _is_signed(name: str) -> bool:
    """Whether a plane holds numbers like the tensor's own, which a conjugate or negative view changes."""
    return name.startswith(("value", "error"))


def _as_seen_by(tensor: Tensor, plane: Tensor) -> Tensor:
    if tensor.is_complex():
        plane = torch.view_as_complex(plane.contiguous())
        plane = plane.conj().resolve_conj() if tensor.is_conj() else plane
    return -plane if tensor.is_neg() else plane


def _write_plane(shadow: _Shadow, name: str, data: Tensor | None, tensor: Tensor, covers: bool) -> None:
    if data is None:
        if name in shadow.planes:
            _view(shadow.planes[name], tensor).zero_()
        return
    if tensor.is_complex() and _is_signed(name):
        data = torch.view_as_real((data.conj() if tensor.is_conj() else data).to(torch.complex128).resolve_conj())
    elif tensor.is_complex():
        data = data.unsqueeze(-1)
    elif _is_signed(name) and tensor.is_neg():
        data = -data
    if name not in shadow.planes:
        length = _length(tensor)
        if covers and tensor.is_contiguous() and data.numel() == length and data.is_contiguous():
            shadow.planes[name] = data.view(-1).clone() if key(data) == key(tensor) else data.view(-1)
            return
        shadow.planes[name] = widen(_flat(tensor)) + 0 if name == "value" else torch.zeros(length, dtype=data.dtype)
    view = _view(shadow.planes[name], tensor)
    if 0 in view.stride():
        once = tuple(slice(0, 1) if step == 0 else slice(None) for step in view.stride())
        view, data = view[once], data.expand(view.shape)[once]
    view.copy_(data)


def _any(plane: Tensor) -> bool:
    return plane[(0,) * plane.dim()].item() != 0 or not least(plane) == greatest(plane) == 0


def _layout(tensor: Tensor) -> tuple[object, ...]:
    return (tensor.shape, tensor.stride(), tensor.storage_offset())


def _length(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // part_dtype(tensor.dtype).itemsize


def _flat(tensor: Tensor) -> Tensor:
    return torch.empty(0, dtype=part_dtype(tensor.dtype)).set_(tensor.untyped_storage(), 0, (_length(tensor),), (1,))


def _view(plane: Tensor, tensor: Tensor) -> Tensor:
    start = plane.storage_offset()
    if tensor.is_complex():
        strides = [2 * step for step in tensor.stride()]
        return plane.as_strided((*tensor.shape, 2), (*strides, 1), start + 2 * int(tensor.storage_offset()))
    return plane.as_strided(tensor.shape, tensor.stride(), start + tensor.storage_offset())


def _grow(shadow: _Shadow, tensor: Tensor) -> None:
    """Follows a storage that has been resized."""
    for name, plane in shadow.planes.items():
        if (missing := _length(tensor) - len(plane)) > 0:
            shadow.planes[name] = torch.cat([plane, plane.new_zeros(missing)])


def _reinterpreted(tensor: Tensor, shadow: _Shadow, precision: Precision) -> Estimate:
    """The estimate of a storage viewed as another dtype. Bits that come from an inexact element are unspecified."""
    variance = shadow.planes.get("variance")
    if variance is None or not variance.any():
        return Estimate(precision, tensor.detach())
    if is_continuous(shadow.dtype) and (variance.isfinite() & (variance > 0)).any():
        raise Untraceable("the bits of a rounded value")
    size = part_dtype(tensor.dtype).itemsize
    doubtful = (variance != 0).repeat_interleave(shadow.dtype.itemsize)[: _length(tensor) * size].view(-1, size).any(1)
    view = _view(torch.where(doubtful, UNSPECIFIED, 0.0).double(), tensor)
    return Estimate(precision, tensor.detach(), view.amax(-1) if tensor.is_complex() else view)
