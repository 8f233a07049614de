"""What must hold after a program has run: expected outputs, and the rules by which a device's outputs are compared.

A field that is added here is also added to `goldenstore.bundle.schema.format_2`, which declares how it is stored.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

import msgspec

from goldenstore.model.arguments import Input, Model, Output, Tagged


class Stored(Model):
    """A row-major tensor in one of the case's blobs."""

    dtype: str
    shape: tuple[int, ...]
    data: int


class Flushed(Model):
    """What an output's elements become on a chip whose instructions flush subnormal numbers to zero."""

    mask: Stored
    """The elements that flushing changes."""
    values: Stored
    """Of shape [ways, elements in the mask]: their values for each way in which a kernel may use the instructions."""


class Partner(Model):
    """An integer output of the same program, such as the chosen experts, that shows how each tie was broken."""

    offset: int
    """Its position among the program's values, counted from the output that it is a partner of."""
    places: Stored
    groups: Stored
    expected: Stored
    """These three are as in `Alternatives`, and have the same groups and answers."""


class Alternatives(Model):
    """The answers that breaking ties in different ways gives. Each group of elements must be one of them, whole."""

    places: Stored
    """The row-major positions of the n elements that ties decide. The rule's `unspecified` mask includes them."""
    groups: Stored
    """The group of each, numbered from 0. The ties of one group, usually a row, have no effect on another."""
    expected: Stored
    permitted: Stored
    """Each answer's values and absolute tolerances, of shape [answers, n]. A group with fewer answers repeats some."""
    partners: tuple[Partner, ...] = ()


class Pairing(Model):
    """Ties values that may come in any order to the output that holds their indices, as for an unsorted `topk`."""

    offset: int
    """The position of that output, counted as `Partner.offset` is."""
    indices: Stored | None = None
    """The index that goes with each expected value. None if the values are the very keys that the indices point at."""


class BaseRule(Tagged, kw_only=True):
    """The fields that all comparison rules share. A rule's tensors have the output's shape unless stated otherwise."""

    unspecified: Stored | None = None
    """A mask of the elements that are not compared with the expected ones: the operator leaves them undefined, or a
    tie decides them."""
    any_order: int | None = None
    """The elements may come in any order along this axis. The expected ones are sorted along it."""
    detects: float | None = None
    """The smallest relative error that would fail the output. None where it was not worked out, as in format 1."""
    alternatives: Alternatives | None = None
    """What the elements that a tie decides may be."""
    pairing: Pairing | None = None
    """With `any_order`: the indices that these values must be in the same order as."""
    flushed: Flushed | None = None
    """Set only where a subnormal number reaches an instruction that some chip flushes, such as a division."""


class Exact(BaseRule, tag="exact"):
    """Every element must equal the expected one. All NaNs count as equal."""

    signed_zeros: bool = False
    """Whether -0.0 differs from 0.0, as it must for an operator that only moves data."""


class Nearest(Model):
    """A shortcut for the output that is the reference correctly rounded to the output's dtype.

    That output was compared when the case was recorded, so replay need only recognise it by its hash.
    """

    head: str
    digest: str
    """`head` is the xxh3-128 hash of its first 65,536 elements, and `digest` is that of all its elements."""
    used: float
    """The fraction of the error budget that this output uses."""


class Rows(Model):
    """Limits on the root mean square of the errors in each row, as shares of their permitted errors.

    One rounded value, such as a softmax's divisor, can scale a whole row. A row's residual is what is left of its
    errors once the factor that fits them best is taken out, and an honest kernel leaves much less of that.
    """

    limits: Stored
    """float32 of shape [rows, 2]: the limits on each row's errors and on its residual. The rows are of equal length."""
    residual: float
    """The limit on the residuals of all the rows together."""


class Budget(BaseRule, tag="budget"):
    """Each element must be within its own tolerance, and the errors as a whole must be small and unbiased."""

    permitted: Stored
    """Each element's absolute tolerance, as bfloat16 or as int16 that holds the top 16 bits of a float64.

    A complex output has an extra axis of 2, for its real and imaginary parts.
    """
    count: int
    """The number of elements whose tolerance is above zero."""
    rms: float
    bias: float
    """Limits on the root mean square and on the mean of the errors, each error divided by its tolerance."""
    shared: bool = False
    """Whether one rounded value may scale many elements, so that a correct kernel's errors can share a sign."""
    factors: tuple[float, ...] | None = None
    """If the shared values can only be the operator's constants: the relative errors that rounding them gives."""
    modes: dict[str, Budget] = {}
    """The budgets that apply when the matrix unit rounds its operands to `hf32` or `float16`."""
    nearest: Nearest | None = None
    rows: Rows | None = None
    """Set where honest error was measured with the ensemble."""


class Interval(BaseRule, tag="interval"):
    """Each element must lie between `low` and `high`. They differ only where rounding could go either way."""

    low: Stored
    high: Stored


class Windows(Model):
    """The part of its row of keys that each index of a pooling or a running maximum may point into."""

    first: Stored
    last: Stored
    """The indices of two opposite corners of each window."""
    extent: tuple[int, ...]
    """The shape that a row of keys had before it was flattened."""
    dilation: tuple[int, ...]
    """The step between a window's elements along each of those axes."""


class Selection(BaseRule, tag="selection"):
    """For indices, as from `topk`. An index may differ from the expected one if their keys are tied."""

    rows: Stored
    """For each index, the row of `keys` that it points into, or -1 where there is no tie."""
    keys: Stored
    slack: Stored | None = None
    """The tolerance of each key: keys that are this close count as tied."""
    ordered: bool = True
    windows: Windows | None = None
    """Windows may overlap, so where this is set an index may be repeated."""


class CoinFlip(BaseRule, tag="coin-flip"):
    """As in dropout, each element is independently the expected one with some probability, and otherwise `other`."""

    other: Stored
    permitted: Stored
    probability: Stored
    """A 0-d tensor if all elements have the same probability."""


class Draws(BaseRule, tag="draws"):
    """As in `multinomial`, each element is drawn from the row of `probabilities` that `rows` gives for it."""

    rows: Stored
    probabilities: Stored
    outcomes: Stored | None = None
    """The value that each column stands for, if that is not the column's index."""
    replacement: bool = True


class Distribution(BaseRule, tag="distribution"):
    """The elements must be distributed like `sample`, after subtracting `centre` and dividing by `spread`."""

    sample: Stored
    centre: Stored | None = None
    spread: Stored | None = None
    independent: int = 1
    """The number of independent random draws in the output."""
    low: float | None = None
    high: float | None = None
    permutation: bool = False
    """The output holds the expected elements, in another order."""
    upper_sample: Stored | None = None
    """Like `sample`, for the elements whose centre is above the median. It shows if an output ignores its centres."""
    permitted: Stored | None = None
    """Set for a part of a complex output that is not random: how far each element may be from the expected one."""
    parts: dict[Literal["imaginary", "sum", "difference"], Distribution] = {}
    """The other fields describe a complex output's real parts. These describe its imaginary parts, and the sums and
    differences of the two, which show whether they are related as they should be."""


class AsStated(BaseRule, tag="as-stated"):
    """There is no reference, so the output is compared only with what its source test expected: `Value.stated`."""


Rule: TypeAlias = AsStated | Exact | Budget | Interval | Selection | CoinFlip | Draws | Distribution


class Facts(Model):
    """What the named standards need to know of an output, so that one bundle serves them all."""

    kind: Literal["move", "cast", "integer", "quantise", "float"] = "float"
    reduction: int = 1
    """The length of the longest sum in the program."""
    baseline: dict[str, float] = {}
    """The CPU's errors when it computes in the case's own dtype. Dual-benchmark standards compare with these."""


class Stated(Model):
    """What the test that a case came from expected, with that test's tolerances."""

    expected: Stored
    prec: float | None = None
    prec16: float | None = None
    atol: float | None = None
    """Set when the test bounds every error by `atol + rtol * |expected|`, and does not use `assertRtolEqual`."""
    rtol: float = 0.0
    relative_to_actual: bool = False


class Value(Tagged, tag="value"):
    """The dtype, shape and elements of a result, or of an input that the program writes to."""

    name: str
    of: Input | Output
    dtype: str
    expected: Stored
    """The reference's output. Its dtype may be wider or narrower than `dtype`, which the device must return."""
    rule: Rule
    stated: Stated | None = None
    facts: Facts = msgspec.field(default_factory=Facts)
    actual: Stored | None = None
    """What a device gave, kept by `--save-failures`."""


class SameBits(Tagged, tag="same-bits"):
    """Two results must agree bit for bit."""

    first: Output
    second: Output


class SameTensor(Tagged, tag="same-tensor"):
    """A result must be the `out=` or in-place tensor, not a copy of it."""

    result: Output
    input: Input


Check: TypeAlias = Value | SameBits | SameTensor


class Raises(Model):
    """The program must raise this exception or a subclass, with a message in which `match` is found."""

    type: str = "Exception"
    match: str = ""
