"""Format 2, which golden writes.

The classes of the same names in `goldenstore.model` say what each field means. Records that are imported from format 1
are unchanged; to change one, define it here instead, with the records that contain it.
docs/reference/bundle-format.md lists the steps for adding a field.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

import msgspec

from goldenstore.bundle.schema.format_1 import Buffer, Input, Output, Requirements, Step, Stored, View
from goldenstore.bundle.schema.record import Record, TaggedRecord


class Flushed(Record):
    mask: Stored
    values: Stored


class Partner(Record):
    offset: int
    places: Stored
    groups: Stored
    expected: Stored


class Alternatives(Record):
    places: Stored
    groups: Stored
    expected: Stored
    permitted: Stored
    partners: tuple[Partner, ...] = ()


class Pairing(Record):
    offset: int
    indices: Stored | None = None


class BaseRule(TaggedRecord, kw_only=True):
    unspecified: Stored | None = None
    any_order: int | None = None
    detects: float | None = None
    alternatives: Alternatives | None = None
    pairing: Pairing | None = None
    flushed: Flushed | None = None


class Exact(BaseRule, tag="exact"):
    signed_zeros: bool = False


class Nearest(Record):
    head: str
    digest: str
    used: float


class Rows(Record):
    limits: Stored
    residual: float


class Budget(BaseRule, tag="budget"):
    permitted: Stored
    count: int
    rms: float
    bias: float
    shared: bool = False
    factors: tuple[float, ...] | None = None
    modes: dict[str, Budget] = {}
    nearest: Nearest | None = None
    rows: Rows | None = None


class Interval(BaseRule, tag="interval"):
    low: Stored
    high: Stored


class Windows(Record):
    first: Stored
    last: Stored
    extent: tuple[int, ...]
    dilation: tuple[int, ...]


class Selection(BaseRule, tag="selection"):
    rows: Stored
    keys: Stored
    slack: Stored | None = None
    ordered: bool = True
    windows: Windows | None = None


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
    upper_sample: Stored | None = None
    permitted: Stored | None = None
    parts: dict[Literal["imaginary", "sum", "difference"], Distribution] = {}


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


class Program(Record):
    buffers: tuple[Buffer, ...]
    views: tuple[View, ...]
    steps: tuple[Step, ...]
    checks: tuple[Check, ...] = ()
    raises: Raises | None = None
    writes: tuple[int, ...] = ()


class Dim(Record):
    size: int
    min: int = 0
    max: int | None = None
    multiple_of: int = 1


class IndexRule(Record):
    kind: Literal["indices", "distinct", "bounded", "lengths", "ends", "offsets"]
    bound: str
    least: int = 0
    padding: int | None = None


class Range(Record):
    least: float | None = None
    greatest: float | None = None


class Contract(Record):
    dims: dict[str, Dim] = {}
    shapes: dict[str, tuple[str | None, ...]] = {}
    integers: dict[str, str] = {}
    indices: dict[str, IndexRule] = {}
    overwritten: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    contiguous: dict[str, Literal["whole", "rows"]] = {}
    ranges: dict[str, Range] = {}


class Crossing(Record):
    name: str
    value: Stored
    whole: Budget | Exact | None = None
    drift: Budget | Exact | None = None
    honest_drift: float | None = None


class Weight(Record):
    name: str
    dtype: str
    shape: tuple[int, ...]
    digest: str
    is_buffer: bool = False
    channels: Stored | None = None


class ModuleCall(Record):
    path: str
    step: int
    number: int = 0
    caller: str | None = None
    inputs: tuple[Crossing, ...] = ()
    outputs: tuple[Crossing, ...] = ()
    weights: tuple[Weight, ...] = ()
    choices: tuple[Stored, ...] = ()
    is_backward: bool = False
    gradient_rows: dict[str, tuple[int, ...]] = {}


class Case(Record):
    id: str
    op: str
    programs: tuple[Program, ...]
    tags: tuple[str, ...] = ()
    requires: Requirements = msgspec.field(default_factory=Requirements)
    settings: dict[str, bool | int | str] = {}
    notes: dict[str, str] = {}
    contract: Contract | None = None
    module: ModuleCall | None = None
    migrated_from: int | None = None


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
    format: int = 2


class Manifest(Record, omit_defaults=False, forbid_unknown_fields=False):
    seed: int = 0
    sources: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    cases: int = 0
    command: str = ""
