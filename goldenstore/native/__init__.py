"""The passes over large tensors that are written in C, if they were built when golden was installed.

Each has a plain NumPy twin that states what it does, and that runs where there was no compiler.
"""

import importlib
import os
from typing import Protocol

from goldenstore.model.case import Blob

KINDS = {name: number for number, name in enumerate(["float16", "bfloat16", "float32", "float64", "top-of-float64"])}
"""How a number may be stored."""

Numbers = tuple[Blob | bytes, int, bool, int]
"""Stored numbers: their bytes, their kind, whether the bytes are in planes, and the element at which to start."""


class Passes(Protocol):
    """Each raises `ValueError` if the sizes do not fit the arrays, which must be contiguous."""

    def tally(
        self,
        actual: Numbers,
        expected: Numbers,
        permitted: Numbers,
        count: int,
        skipped: Blob | None,
        widen: float,
        largest: float,
        saturates: bool,
        row_length: int,
        column: int,
        /,
    ) -> tuple[float, int, int, int, float, float, float, bytes]:
        """The fields of the `Tally` that `plain_tally` gives, with the rows' sums as the bytes of float64 numbers."""

    def join_planes(self, planes: bytes, elements: Blob, width: int, /) -> None:
        """Fills `elements`, which must be writable, with the first elements in the planes."""

    def split_planes(self, elements: Blob, planes: Blob, width: int, /) -> None:
        """Fills `planes`, which must be writable, with the elements' bytes, and the rest of each plane with zeros."""

    def instructions(self) -> str:
        """The vector instructions in use: `AVX2`, `NEON` or `baseline`."""


def _built() -> Passes | None:
    try:
        return importlib.import_module(f"{__name__}._passes")
    except ImportError:  # It was not built, or was built for another machine.
        return None


PASSES = None if os.environ.get("GOLDEN_NATIVE") == "0" else _built()
