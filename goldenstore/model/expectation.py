"""What must hold after a program has run."""

from __future__ import annotations

from typing import Literal, TypeAlias

import msgspec

from goldenstore.model.arguments import Input, Model, Output


class Stored(Model):
    """A row-major tensor in one of the case's blobs."""

    dtype: str
    shape: tuple[int, ...]
    data: int


class BaseRule(Model, kw_only=True):
    """What every rule may say. A rule's tensors have the shape of the output unless they say otherwise."""

    unspecified: Stored | None = None
    """True where the operator promises nothing."""
    any_order: int | None = None
    """The elements may come in any order along this axis. The expected ones are sorted along it."""


class Exact(BaseRule, tag="exact"):
    """Every element is the expected one. Any NaN stands for any other."""

    signed_zeros: bool = False
    """The two zeros differ, as they do when data is only moved."""


class Nearest(Model):
    """The output whose every element is the expected one correctly rounded, judged once when it was recorded."""

    head: str
    digest: str
    """The xxh3-128 hashes of its first 65,536 elements and of all."""
    used: float


class Budget(BaseRule, tag="budget"):
    """Each element is within its own permitted error, and the errors together look like rounding."""

    permitted: Stored
    """As bfloat16, or as int16 holding the top 16 bits of a float64. A complex output adds an axis of 2."""
    count: int
    """How many elements are permitted any error."""
    rms: float
    bias: float
    """Limits on the root mean square and on the mean of the errors, each as a share of its permitted error."""
    shared: bool = False
    """One rounded value may scale many elements, so honest errors can lean one way."""
    factors: tuple[float, ...] | None = None
    """When such values can only be the operator's constants, the relative errors that rounding them gives."""
    modes: dict[str, Budget] = {}
    """The budgets that apply when the matrix unit rounds its operands to `hf32` or `float16`."""
    nearest: Nearest | None = None


class Interval(BaseRule, tag="interval"):
    """Each element lies between two values, which differ where it is on a rounding boundary."""

    low: Stored
    high: Stored


class Selection(BaseRule, tag="selection"):
    """Indices, each of which may give way to another whose key ties with its own."""

    rows: Stored
    """For each index, the row of `keys` that it points into, or -1 where there is no tie."""
    keys: Stored
    slack: Stored | None = None
    """How far each key may be out."""
    ordered: bool = True


class CoinFlip(BaseRule, tag="coin-flip"):
    """Each element is the expected one with some probability, and otherwise `other`, independently of the rest."""

    other: Stored
    permitted: Stored
    probability: Stored
    """0-d when all elements have the same."""


class Draws(BaseRule, tag="draws"):
    """Each element is drawn from one row of `probabilities`."""

    rows: Stored
    probabilities: Stored
    outcomes: Stored | None = None
    """What drawing each column gives, when that is not the column's number."""
    replacement: bool = True


class Distribution(BaseRule, tag="distribution"):
    """The elements are distributed as `sample` is, once `centre` and `spread` are taken out."""

    sample: Stored
    centre: Stored | None = None
    spread: Stored | None = None
    independent: int = 1
    """How many independent draws lie behind the output."""
    low: float | None = None
    high: float | None = None
    permutation: bool = False
    """The output holds the expected elements, in another order."""


class AsStated(BaseRule, tag="as-stated"):
    """No reference was to be had, so all that is known is the value's `stated` part."""


Rule: TypeAlias = AsStated | Exact | Budget | Interval | Selection | CoinFlip | Draws | Distribution


class Facts(Model):
    """What the named standards need to know of an output, so that one bundle serves them all."""

    kind: Literal["move", "cast", "integer", "quantise", "float"] = "float"
    reduction: int = 1
    """The length of the longest sum in the program."""
    baseline: dict[str, float] = {}
    """The errors of the CPU in the case's own dtype: the second implementation of the dual benchmarks."""


class Stated(Model):
    """What the test that a case came from expected, with that test's tolerances."""

    expected: Stored
    prec: float | None = None
    prec16: float | None = None
    atol: float | None = None
    """Set when the test bounds every error by `atol + rtol * |expected|`, and does not use `assertRtolEqual`."""
    rtol: float = 0.0
    relative_to_actual: bool = False


class Value(Model, tag="value"):
    """The dtype, shape and elements of a result, or of an input that the program writes to."""

    name: str
    of: Input | Output
    dtype: str
    expected: Stored
    """May be wider or narrower than `dtype`."""
    rule: Rule
    stated: Stated | None = None
    facts: Facts = msgspec.field(default_factory=Facts)
    actual: Stored | None = None
    """What a device gave, kept by `--save-failures`."""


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
