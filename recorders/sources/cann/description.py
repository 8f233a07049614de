"""What an ATK or TTK case says, in one form for both, before it is mapped to a call or any data is drawn."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from goldenstore.errors import SourceError, Unsupported
from goldenstore.files import limits
from goldenstore.model.dtypes import canonical_dtype, tensor_bytes

_ARCHITECTURES = {"arch35": ("Ascend950",), "arch22": ("Ascend910B", "Ascend910_93")}
_COMPLEX_SPELLINGS = {"c32": "complex32", "c64": "complex64", "c128": "complex128"}


class Malformed(Exception):
    """A case breaks its file format. The other cases of the file are still read."""


@dataclass(frozen=True)
class Uniform:
    """Values from `low` to `high`. Each of `present` appears at least once in a tensor that has room for it."""

    low: float
    high: float
    present: tuple[float, ...] = ()
    includes_high: bool = True
    """Whether an integer may equal `high`. ATK's files give a dimension's size as the end of an index's range."""


@dataclass(frozen=True)
class Normal:
    """A normal distribution whose mean and deviation are themselves drawn from ranges."""

    mean: tuple[float, float]
    std: tuple[float, float]


@dataclass(frozen=True)
class Listed:
    """These very values in row-major order, or one value for every element."""

    values: tuple[Any, ...]


@dataclass(frozen=True)
class Distinct:
    """Indices of `count` items, none of which repeats along `dims`."""

    count: int
    dims: tuple[int, ...]


@dataclass(frozen=True)
class Coordinates:
    """Places in a tensor of this `shape`, each along the last dimension. They repeat only if there are too few."""

    shape: tuple[int, ...]


Values = Uniform | Normal | Listed | Distinct | Coordinates


@dataclass(frozen=True)
class TensorSpec:
    """One tensor of a case. Its `position` among the inputs seeds its data."""

    position: str
    dtype: str
    shape: tuple[int, ...]
    values: Values = Listed((0,))
    format: str = "ND"
    grad: bool = False
    strides: tuple[int, ...] | None = None
    offset: int = 0

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Choice:
    """An argument that is drawn from some options."""

    position: str
    options: tuple[Any, ...]


@dataclass(frozen=True)
class DrawnNumber:
    """A number that is drawn as the one element of `tensor` would be."""

    tensor: TensorSpec


@dataclass(frozen=True)
class Call:
    """An operator call. Its arguments are plain values, tensor specs, other calls, and lists of those."""

    op: str
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    """One case as its file gives it."""

    id: str
    operator: str
    """The aclnn function, kernel or torch function that the file names."""
    kind: Literal["atk", "kernel", "aclnn", "e2e"]
    inputs: tuple[Any, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    own_call: Call | None = None
    """The torch call that the file itself spells out, if it does."""
    outputs: tuple[TensorSpec | None, ...] = ()
    """The outputs that the file declares, with lists flattened. None stands for one that is absent or of open shape."""
    tolerances: tuple[Mapping[str, Any], ...] = ()
    """The declared pass rule of each output. The last one also serves any further outputs."""
    soc: tuple[str, ...] = ()
    error: str | None = None
    """The message with which the call must fail."""

    @property
    def input_bytes(self) -> int:
        return sum(tensor_bytes(tensor.dtype, tensor.shape) for tensor in tensors_in(self.inputs))

    @property
    def output_bytes(self) -> int:
        return sum(tensor_bytes(tensor.dtype, tensor.shape) for tensor in tensors_in(self.outputs))


def tensors_in(value: Any) -> Iterator[TensorSpec]:
    """The tensor specs in a value, at any depth of lists and calls."""
    if isinstance(value, TensorSpec):
        yield value
    elif isinstance(value, Call):
        yield from tensors_in([*value.args, *value.kwargs.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def flattened(value: Any) -> list[Any]:
    """The items of nested lists, in order. Any other value is its own only item."""
    return [leaf for item in value for leaf in flattened(item)] if isinstance(value, list | tuple) else [value]


def dtype_named(spelling: object) -> str:
    """torch's name for a file's dtype. Raises `Unsupported` for one that torch lacks, such as int4 or hifloat8."""
    if not isinstance(spelling, str):
        raise Malformed(f"{spelling!r} is not the name of a dtype")
    name = canonical_dtype(_COMPLEX_SPELLINGS.get(spelling, spelling))
    if name is None:
        raise Unsupported(f"torch has no dtype {spelling}")
    return name


def shape_of(sizes: object) -> tuple[int, ...]:
    if not isinstance(sizes, list | tuple) or any(type(size) is not int for size in sizes):
        raise Malformed(f"{sizes!r:.60} is not a shape")
    if len(sizes) > limits.MAX_DIMENSIONS:
        raise Malformed(f"a shape has more than {limits.MAX_DIMENSIONS} dimensions")
    if any(size < 0 for size in sizes):
        raise Unsupported(f"the shape {list(sizes)} leaves a size open")
    return tuple(sizes)


def families_of_file(path: Path) -> tuple[str, ...]:
    """The SoC families that a file is for, going by an `archNN` folder around it or prefix on it. Empty if any."""
    found = re.match(r"arch\d+", path.name) or re.fullmatch(r"arch\d+", path.absolute().parent.name)
    return _ARCHITECTURES.get(found[0], ()) if found else ()


def read_text(path: Path) -> str:
    """The text of a case file. Raises `SourceError` if it is too large or not UTF-8."""
    try:
        if path.stat().st_size > limits.MAX_METADATA_BYTES:
            raise SourceError(f"{path} is over the limit of {limits.MAX_METADATA_BYTES >> 20} MiB; split it")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SourceError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SourceError(f"{path} is not UTF-8 text (line {line}); save it as UTF-8") from error


def opening_of(path: Path) -> str:
    """The start of a file in lower case, whatever its encoding, for telling its format. Empty if it cannot be read."""
    try:
        with path.open("rb") as file:
            return file.read(1 << 16).replace(b"\0", b"").decode("ascii", "ignore").lower().lstrip()
    except OSError:
        return ""
