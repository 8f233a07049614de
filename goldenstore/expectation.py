"""What must hold after a program has run."""

from typing import TypeAlias

from goldenstore.arguments import Input, Model, Output


class Stored(Model):
    """A row-major tensor in one of the case's blobs."""

    dtype: str
    shape: tuple[int, ...]
    data: int


class Exact(Model, tag="exact"):
    """Every element is the expected one. Any NaN stands for any other."""


Rule: TypeAlias = Exact


class Stated(Model):
    """What the test that a case came from expected, with that test's tolerances."""

    expected: Stored
    prec: float | None = None
    prec16: float | None = None


class Value(Model, tag="value"):
    """The dtype, shape and elements of a result, or of an input that the program writes to."""

    name: str
    of: Input | Output
    dtype: str
    expected: Stored
    """May be wider or narrower than `dtype`."""
    rule: Rule
    stated: Stated | None = None


class SameBits(Model, tag="same-bits"):
    """Two results agree bit for bit."""

    first: Output
    second: Output


class SameTensor(Model, tag="same-tensor"):
    """A result is the `out=` or in-place tensor, not a copy of it."""

    result: Output
    input: Input


Check: TypeAlias = Value | SameBits | SameTensor


class Raises(Model):
    """The program must raise this exception or a subclass, with a message in which `match` is found."""

    type: str = "Exception"
    match: str = ""
