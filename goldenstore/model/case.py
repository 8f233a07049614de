"""A test case: the operator calls to run, their inputs and what is expected of them, as plain data that needs no torch.

Tensor bytes are kept apart from the case, in a list of blobs. Each `data` field is a position in that list, so a case
does not depend on where a bundle stores its bytes.
"""

import abc
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash

from goldenstore.model.arguments import Argument, Input, Model, Output, references
from goldenstore.model.contract import Contract
from goldenstore.model.dtypes import tensor_bytes
from goldenstore.model.expectation import Check, Raises, Value
from goldenstore.model.module_call import ModuleCall

Blob = np.ndarray[Any, np.dtype[Any]]
"""Raw bits: a flat array of little-endian unsigned integers, as wide as one real element."""

GRADIENT_OP = "golden.grad"
"""The step `golden.grad(outputs, inputs, upstream)`, which gives one gradient for each input."""
ITEM_OP = "golden.item"
"""The step `golden.item(result, index)`, for a result that may be a tensor or a tuple: `result[index]`."""


class Layout(Model):
    """Where a tensor's elements lie in a buffer, counted in elements. No strides means row-major."""

    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    offset: int = 0

    @property
    def steps(self) -> tuple[int, ...]:
        """The strides, which are worked out for a row-major layout."""
        return row_major_strides(self.shape) if self.strides is None else self.strides

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The shape with each broadcast axis counted once."""
        return tuple(size if step else min(size, 1) for size, step in zip(self.shape, self.steps, strict=True))

    @property
    def extent(self) -> int:
        """The length of the shortest buffer that holds this layout."""
        if 0 in self.shape:
            return self.offset
        if self.strides is None:
            return self.offset + math.prod(self.shape)
        return self.offset + 1 + sum((size - 1) * step for size, step in zip(self.shape, self.steps, strict=True))


class Buffer(Model):
    """One allocation of `length` elements. Without `data` it starts as 0xFF bytes, which exposes unwritten outputs."""

    dtype: str
    length: int
    data: int | None = None
    host: bool = False
    """Whether it stays in host memory, whatever device runs the case."""
    stored_part: Layout | None = None
    """Set when `data` holds these elements alone, so that huge gaps between them are not stored."""


class View(Layout, kw_only=True):
    """A tensor that steps can take as an argument."""

    buffer: int
    format: int | None = None
    """A `torch_npu.Format` number. Other devices ignore it."""
    requires_grad: bool = False


def inplace_names(name: str) -> list[str]:
    """The names that the in-place form of the operator `name` may have, such as `torch.Tensor.add_`."""
    owner, _, attribute = name.rpartition(".")
    if name.startswith("torch.ops.") and name.count(".") == 4:
        return [f"{owner}_.{attribute}"]
    return [f"torch.Tensor.{attribute}_", f"{name}_"] if owner == "torch" else [f"{name}_"]


class Step(Model):
    """One operator call. Its return value is flattened into leaves, which are judged if the step has a name."""

    op: str
    args: tuple[Argument, ...] = ()
    kwargs: dict[str, Argument] = {}
    inplace: bool = False
    """Call the operator's in-place form, which writes to the first argument."""
    name: str | None = None
    leaves: int | None = None
    """How many leaves the reference returned."""

    def op_names(self) -> list[str]:
        """The operator names under which a user's kernel replaces this call."""
        return [*inplace_names(self.op), self.op] if self.inplace else [self.op]

    def references(self) -> Iterator[Input | Output]:
        """The inputs and earlier results that the call's arguments mention."""
        return references([*self.args, *self.kwargs.values()])


class Program(Model):
    """What one rank runs: its memory, its operator calls in order, and the checks on their results."""

    buffers: tuple[Buffer, ...]
    views: tuple[View, ...]
    steps: tuple[Step, ...]
    checks: tuple[Check, ...] = ()
    raises: Raises | None = None
    writes: tuple[int, ...] = ()
    """The views that the steps may change. Every other byte of every buffer must stay as it was."""

    def dtype_of(self, view: View) -> str:
        return self.buffers[view.buffer].dtype

    def values(self) -> list[Value]:
        """The checks that compare an output with expected values."""
        return [check for check in self.checks if isinstance(check, Value)]

    def describe_inputs(self) -> tuple[str, ...]:
        """Such as `float16[3,5] strides=(1,3) offset=2 format=29`, for each view."""
        return tuple(
            f"{self.dtype_of(view)}[{','.join(map(str, view.shape))}]"
            + (f" strides=({','.join(map(str, view.strides))})" if view.strides is not None else "")
            + (f" offset={view.offset}" if view.offset else "")
            + (f" format={view.format}" if view.format is not None else "")
            + (" host" if self.buffers[view.buffer].host else "")
            for view in self.views
        )

    def out_views(self) -> list[int]:
        """The views given as `out=`."""
        given = [step.kwargs["out"] for step in self.steps if "out" in step.kwargs]
        return [reference.view for reference in references(given) if isinstance(reference, Input)] if given else []


class Requirements(Model):
    """What a host must have to run the case. On any other host the case is skipped."""

    soc: tuple[str, ...] = ()
    """The SoC families that the case is for. This restricts only NPU devices."""
    versions: dict[str, str] = {}
    """Minimum versions of `torch`, `torch_npu`, `cann` or `driver`. All but torch restrict only NPU devices."""
    devices: tuple[str, ...] = ()
    """Device kinds, such as `npu` or `paddle`, for behaviour that only they have."""


class Case(Model):
    """One test of the operator `op`, with an `id` that is unique in its bundle."""

    id: str
    op: str
    programs: tuple[Program, ...]
    """One program for each rank. Only a case that spans several devices has more than one."""
    tags: tuple[str, ...] = ()
    requires: Requirements = msgspec.field(default_factory=Requirements)
    settings: dict[str, bool | int | str] = {}
    """Device options, such as `cube_math_type`."""
    notes: dict[str, str] = {}
    """Facts from the source, such as the module that made the call."""
    contract: Contract | None = None
    """What the kernel's author says about the calls that it takes, which derived and shrunk cases keep to."""
    module: ModuleCall | None = None
    """Set if the case is a module's call, which only the user's own program can run."""
    migrated_from: int | None = None
    """The format version in which the case was recorded, if it is an older one. Such a case lacks the newer fields."""

    @property
    def nbytes(self) -> int:
        """The size of the inputs and outputs, each in its own dtype."""
        total = 0
        for program in self.programs:
            for buffer in program.buffers:
                if buffer.data is not None:
                    total += tensor_bytes(
                        buffer.dtype, buffer.stored_part.shape if buffer.stored_part else [buffer.length]
                    )
            total += sum(tensor_bytes(value.dtype, value.expected.shape) for value in program.values())
        return total


class FreshBlobs(Sequence[Blob]):
    """Blobs that come as a new array each time, which the caller may keep and change."""

    @abc.abstractmethod
    def part(self, index: int, start: int, stop: int) -> Blob:
        """Bytes `start` to `stop` of the blob at `index`, which must not be changed.

        The blob then counts as read, so the caller is expected to go through all its parts.
        """

    def planes(self, index: int, width: int, element: int) -> bytes | None:
        """The chunk that holds an element of the blob at `index`, decompressed but still in its `width` byte planes.

        It is None unless the blob is stored so. Otherwise the blob counts as read, as it does for `part`.
        """
        return None

    @abc.abstractmethod
    def equals(self, index: int, blob: Blob) -> bool:
        """Whether the blob at `index` has the same bytes as `blob`."""

    @abc.abstractmethod
    def check_unread(self) -> None:
        """Raises `BundleError` if a blob that nobody has asked for is damaged."""


class Recording(NamedTuple):
    """A case with its bytes. A bundle's blobs are read, and checked, each time that they are indexed."""

    case: Case
    blobs: Sequence[Blob]


def hash_of(blob: Blob) -> bytes:
    """The xxh3-128 hash of the bytes of `blob`."""
    return xxhash.xxh3_128_digest(blob.data)


def blob_part(blobs: Sequence[Blob], index: int, start: int, stop: int) -> Blob:
    """Bytes `start` to `stop` of `blobs[index]`. From a bundle, only that part of a large blob is decoded."""
    return blobs.part(index, start, stop) if isinstance(blobs, FreshBlobs) else blobs[index].view(np.uint8)[start:stop]


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides, in elements, of a contiguous tensor of this `shape`."""
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))
