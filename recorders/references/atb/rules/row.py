"""One row of a case file, and the names that ATB gives to dtypes, formats and chips."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from goldenstore.model.dtypes import ITEM_SIZES

F16, BF16, F32 = "float16", "bfloat16", "float32"
HALVES = (F16, BF16)
I8, I16, I32, I64, U8, BOOL = "int8", "int16", "int32", "int64", "uint8", "bool"
ND, NZ = "nd", "fractal_nz"

DTYPE_NUMBERS = {
    0: F32, 1: F16, 2: I8, 3: I32, 4: U8, 6: I16, 7: "uint16", 8: "uint32", 9: I64, 10: "uint64", 11: "float64",
    12: BOOL, 16: "complex64", 17: "complex128", 27: BF16, 34: "hifloat8", 35: "float8_e5m2", 36: "float8_e4m3fn",
}  # fmt: skip
FORMAT_NUMBERS = {
    "undefined": -1, "nchw": 0, "nhwc": 1, ND: 2, "nc1hwc0": 3, "fractal_z": 4, "nc1hwc0_c04": 12, "hwcn": 16,
    "ndhwc": 27, NZ: 29, "ncdhw": 30, "ndc1hwc0": 32, "fractal_z_3d": 33,
}  # fmt: skip
FORMAT_NAMES = {number: name for name, number in FORMAT_NUMBERS.items()}

# Short names for the SoC families, which the rules of the operations use throughout.
A1, A2, A3, A5 = "Ascend910A", "Ascend910B", "Ascend910_93", "Ascend950"
P310, B310 = "Ascend310P", "Ascend310B"
CHIPS = (A2, P310, A1, B310, A5)
"""The SoC families that ATB tells apart. It treats Ascend910_93 as an Ascend910B."""

NO_ERROR = "NO_ERROR"
STAGES = "CISE"
"""The initials of the stages of an ATB call, in order: Create, Infer shapes, Set up, Execute."""

_STAGED = re.compile(r"[CISE]:(NO_ERROR|ERROR_[A-Z_]+)")
_SIGNED = {"uint16": I16, "uint32": I32, "uint64": I64}


def chip_of(soc: str) -> str:
    """Returns the member of `CHIPS` that ATB takes this SoC family for."""
    return A2 if soc == A3 else soc


@dataclass(frozen=True)
class Declared:
    """A tensor as a row declares it. Rows that test error handling may name dtypes and formats that do not exist.

    `fill`, `bounds` and `file` come from the columns DataGenType, DataGenRange and InTensorFile.
    """

    dtype: str
    shape: tuple[int, ...]
    format: str = ND
    fill: str = "customize"
    bounds: tuple[float, float] = (-5.0, 5.0)
    file: str = ""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.numel * ITEM_SIZES.get(self.dtype, 1)

    @property
    def built_dtype(self) -> str:
        """The dtype that the operation sees. ATB's tester builds uint16, uint32 and uint64 tensors as signed."""
        return _SIGNED.get(self.dtype, self.dtype)

    @property
    def built_format(self) -> str:
        """The format that the operation sees, for which `nchw` is the same as `nd`."""
        return ND if self.format == "nchw" else self.format


@dataclass(frozen=True)
class Row:
    """One test of an ATB case file: an operation, its parameters, its tensors and the status that it expects."""

    op: str
    params: dict[str, Any] = field(default_factory=dict)
    inputs: tuple[Declared, ...] = ()
    outputs: tuple[Declared, ...] | None = None
    """None when they are left to shape inference."""
    socs: tuple[str, ...] = ()
    expected: str = NO_ERROR
    name: str = ""
    cells: dict[str, str] = field(default_factory=dict)
    """The text that the row was read from, by column."""
    text: str = ""
    """The whole line, when it could not be put into columns."""
    path: Path = Path()
    line: int = 0
    position: int = 0
    """The row's number in its file, from 1.

    ATB's tester selects rows by it, since neither CaseNum nor CaseName is unique.
    """
    damage: str = ""
    """Why the row could not be read in full, or "" if it could."""
    damaged_stage: str = "C"
    """The first stage that needs the unreadable cell."""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    @property
    def last_stage(self) -> str | None:
        """The stage to stop after, if the row expects a status such as `I:NO_ERROR` instead of output values."""
        return self.expected[0] if _STAGED.fullmatch(self.expected) else None

    @property
    def input_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.inputs)

    def soc(self, requested: str | None = None) -> str:
        """Returns the requested SoC family, or else the first that the row names, or else Ascend910B."""
        return requested or next(iter(self.socs), A2)
