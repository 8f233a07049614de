"""Format 1, as golden 1.0.0 wrote it. It is released, so no stored name, type, tag or default here may change.

The classes of the same names in `goldenstore.model` say what each field means.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

import msgspec

from goldenstore.bundle.schema.record import Record, TaggedRecord


class Input(TaggedRecord, tag="input"):
    view: int


class Output(TaggedRecord, tag="output"):
    step: int
    leaf: int | None = None


class Items(TaggedRecord, tag="items"):
    items: tuple[Argument, ...]
    kind: Literal["list", "tuple", "slice", "complex"] = "list"


class Fields(TaggedRecord, tag="fields"):
    fields: dict[str, Argument]


class Constant(TaggedRecord, tag="constant"):
    kind: Literal["float", "dtype", "device", "memory_format", "layout", "ellipsis"]
    name: str = ""


Argument: TypeAlias = bool | int | float | str | Input | Output | Items | Fields | Constant | None


class Stored(Record):
    dtype: str
    shape: tuple[int, ...]
    data: int


class BaseRule(TaggedRecord, kw_only=True):
    unspecified: Stored | None = None
    any_order: int | None = None


class Exact(BaseRule, tag="exact"):
    signed_zeros: bool = False


class Nearest(Record):
    head: str
    digest: str
    used: float


class Budget(BaseRule, tag="budget"):
    permitted: Stored
    count: int
    rms: float
    bias: float
    shared: bool = False
    factors: tuple[float, ...] | None = None
    modes: dict[str, Budget] = {}
    nearest: Nearest | None = None


class Interval(BaseRule, tag="interval"):
    low: Stored
    high: Stored


class Selection(BaseRule, tag="selection"):
    rows: Stored
    keys: Stored
    slack: Stored | None = None
    ordered: bool = True


class CoinFlip(BaseRule, tag="coin-flip"):
    other: Stored
    permitted: Stored
    probability: Stored


class Draws(BaseRule, tag="draws"):
    rows: Stored
    probabilities: Stored
    outcomes: Stored | None = None
    replacement: bool = True


class Distribution(BaseRule, tag="distribution"):
    sample: Stored
    centre: Stored | None = None
    spread: Stored | None = None
    independent: int = 1
    low: float | None = None
    high: float | None = None
    permutation: bool = False


class AsStated(BaseRule, tag="as-stated"):
    pass


Rule: TypeAlias = AsStated | Exact | Budget | Interval | Selection | CoinFlip | Draws | Distribution


class Facts(Record):
    kind: Literal["move", "cast", "integer", "quantise", "float"] = "float"
    reduction: int = 1
    baseline: dict[str, float] = {}


class Stated(Record):
    expected: Stored
    prec: float | None = None
    prec16: float | None = None
    atol: float | None = None
    rtol: float = 0.0
    relative_to_actual: bool = False


class Value(TaggedRecord, tag="value"):
    name: str
    of: Input | Output
    dtype: str
    expected: Stored
    rule: Rule
    stated: Stated | None = None
    facts: Facts = msgspec.field(default_factory=Facts)
    actual: Stored | None = None


class SameBits(TaggedRecord, tag="same-bits"):
    first: Output
    second: Output


class SameTensor(TaggedRecord, tag="same-tensor"):
    result: Output
    input: Input


Check: TypeAlias = Value | SameBits | SameTensor


class Raises(Record):
    type: str = "Exception"
    match: str = ""


class Layout(Record):
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    offset: int = 0


class Buffer(Record):
    dtype: str
    length: int
    data: int | None = None
    host: bool = False
    stored_part: Layout | None = None


class View(Layout, kw_only=True):
    buffer: int
    format: int | None = None
    requires_grad: bool = False


class Step(Record):
    op: str
    args: tuple[Argument, ...] = ()
    kwargs: dict[str, Argument] = {}
    inplace: bool = False
    name: str | None = None
    leaves: int | None = None


class Program(Record):
    buffers: tuple[Buffer, ...]
    views: tuple[View, ...]
    steps: tuple[Step, ...]
    checks: tuple[Check, ...] = ()
    raises: Raises | None = None
    writes: tuple[int, ...] = ()


class Requirements(Record):
    soc: tuple[str, ...] = ()
    versions: dict[str, str] = {}
    devices: tuple[str, ...] = ()


class Case(Record):
    id: str
    op: str
    programs: tuple[Program, ...]
    tags: tuple[str, ...] = ()
    requires: Requirements = msgspec.field(default_factory=Requirements)
    settings: dict[str, bool | int | str] = {}
    notes: dict[str, str] = {}


class Entry(Record, forbid_unknown_fields=False):
    id: str
    op: str
    bytes: int
    blobs: int
    digest: str
    tags: tuple[str, ...] = ()
    ranks: int = 1
    other_ops: tuple[str, ...] = ()
    recipe: str = ""


class Manifest(Record, omit_defaults=False, forbid_unknown_fields=False):
    seed: int = 0
    sources: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    cases: int = 0
