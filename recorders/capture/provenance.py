"""Follows tensors from the call that made them to the calls that read them.

Each call is judged on the inputs that it really got, so a buffer that is overwritten between two calls fails neither.
This module notices that, by hashing what each call wrote and hashing it again when another call reads it.
"""

import contextlib
import gc
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
import xxhash
from torch.multiprocessing.reductions import StorageWeakRef

from goldenstore.execution.tensors import to_blob
from goldenstore.model.case import Layout
from goldenstore.recorders.capture.snapshot import private_format

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


class _Written(NamedTuple):
    """A stretch of a storage, in bytes, as one call left it."""

    start: int
    stop: int
    dtype: torch.dtype
    digest: int
    version: int | None
    producer: str

    def overlaps(self, start: int, stop: int) -> bool:
        return self.start < stop and start < self.stop


class Origins(NamedTuple):
    """What is unusual about where a call's inputs came from. The keys are the inputs' numbers."""

    changed: dict[int, str]
    """The id of the producer of each input that has changed since."""
    unseen: set[int]
    digests: list[int | None]
    """The hash of every input before the call, or None for one that cannot be followed."""


class Provenance:
    """Knows which storages have an accounted origin, and what the observed calls wrote into them."""

    def __init__(self) -> None:
        self._storages: dict[StorageWeakRef, list[_Written]] = {}
        self._size_to_prune_at = 1024
        # Whatever exists before the capture begins is the program's input, and not the work of unseen code.
        self.accept(found for found in gc.get_objects() if type(found) in _PLAIN_TYPES)

    def accept(self, tensors: Iterable[torch.Tensor]) -> None:
        """Takes these tensors' origin as accounted for."""
        for key in filter(None, map(_storage_of, tensors)):
            self._storages.setdefault(key, [])
        if len(self._storages) > self._size_to_prune_at:
            self._storages = {key: spans for key, spans in self._storages.items() if not key.expired()}
            self._size_to_prune_at = 2 * len(self._storages) + 1024

    def accept_new(self, inputs: Sequence[torch.Tensor], results: Sequence[torch.Tensor]) -> None:
        """Accepts the results of a call that is no case, such as `torch.tensor`. A view is no better than its base."""
        given = set(map(_storage_of, inputs))
        self.accept(x for x in results if _storage_of(x) not in given)
        self.accept(x for x in inputs if isinstance(x, torch.nn.Parameter))

    def forget(self, tensors: Iterable[torch.Tensor]) -> None:
        """Stops expecting any values of these tensors, because a call that is not kept may have written to them."""
        for tensor in tensors:
            if key := _storage_of(tensor):
                start, stop = _span_of(tensor)
                self._storages[key] = [one for one in self._storages.get(key, []) if not one.overlaps(start, stop)]

    def disown(self, tensors: Iterable[torch.Tensor]) -> None:
        """Marks these tensors as made by unseen code."""
        for key in filter(None, map(_storage_of, tensors)):
            self._storages.pop(key, None)

    def origins(self, inputs: Sequence[torch.Tensor]) -> Origins:
        """Looks at a call's inputs before it runs."""
        self.accept(x for x in inputs if isinstance(x, torch.nn.Parameter))
        found = Origins({}, set(), list(map(digest_of, inputs)))
        for number, tensor in enumerate(inputs):
            key, digest = _storage_of(tensor), found.digests[number]
            if key is None or digest is None:
                continue
            if key not in self._storages:
                found.unseen.add(number)
                continue
            span = _span_of(tensor)
            for written in [one for one in self._storages[key] if one.dtype == tensor.dtype and one.overlaps(*span)]:
                now = digest if span == written[:2] else _digest(tensor, written.start, written.stop)
                if now == written.digest:
                    continue
                # torch counts the writes of its own operators, so a new count means one that we did not observe.
                if _version_of(tensor) == written.version:
                    found.changed[number] = written.producer
                else:
                    found.unseen.add(number)
        return found

    def remember(self, tensors: Sequence[torch.Tensor], producer: str) -> None:
        """Notes what the call with the id `producer` has just left in these tensors."""
        self.forget(tensors)
        for tensor in tensors:
            key, digest = _storage_of(tensor), digest_of(tensor)
            if key and digest is not None:
                written = _Written(*_span_of(tensor), tensor.dtype, digest, _version_of(tensor), producer)
                self._storages[key].append(written)


def digest_of(tensor: torch.Tensor) -> int | None:
    """A hash of the memory that a tensor spans. None for a tensor whose memory is not simply its elements."""
    if _storage_of(tensor) is None or tensor.is_conj() or tensor.is_neg() or private_format(tensor):
        return None
    return _digest(tensor, *_span_of(tensor))


def _digest(tensor: torch.Tensor, start: int, stop: int) -> int | None:
    if stop > tensor.untyped_storage().nbytes():  # The storage has shrunk, as when FSDP frees a parameter.
        return None
    size = tensor.element_size()
    memory = tensor.detach().as_strided(((stop - start) // size,), (1,), start // size).cpu()
    return xxhash.xxh3_64_intdigest(to_blob(memory).data)


def _span_of(tensor: torch.Tensor) -> tuple[int, int]:
    layout = Layout(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))
    return layout.offset * tensor.element_size(), layout.extent * tensor.element_size()


def _storage_of(tensor: torch.Tensor) -> StorageWeakRef | None:
    is_dense = type(tensor) in _PLAIN_TYPES and tensor.layout == torch.strided
    if is_dense and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta) and tensor.numel():
        with contextlib.suppress(RuntimeError):  # A tensor under torch.func's transforms has no storage.
            return StorageWeakRef(tensor.untyped_storage())
    return None


def _version_of(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version
