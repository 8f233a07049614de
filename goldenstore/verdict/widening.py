"""Reads the file of `--widen`, which multiplies the tolerances of operators whose lower accuracy a team accepts."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from goldenstore.errors import SourceError
from goldenstore.files.yaml_file import Section, load_yaml
from goldenstore.model.dtypes import ITEM_SIZES, canonical_dtype, is_floating
from goldenstore.plugins import did_you_mean

_FORM = "{op: torch.addmm, dtype: float16, factor: 2, reason: ...}"


class Widening(NamedTuple):
    """One entry of the file."""

    op: str
    """A pattern in which `*` stands for any text."""
    dtypes: tuple[str, ...]
    """The output dtypes to which the entry applies. Empty means all."""
    factor: float
    reason: str

    def __str__(self) -> str:
        subject = " ".join([self.op, "/".join(self.dtypes)]).strip()
        return f"{subject} x{self.factor:g}" + (f" ({self.reason})" if self.reason else "")


def widening_for(widenings: Sequence[Widening], op: str, dtype: str) -> Widening | None:
    """The first entry that applies to an output, or None. Integer outputs are exact, so none applies to them."""
    fitting = (w for w in widenings if fnmatch.fnmatchcase(op, w.op) and (not w.dtypes or dtype in w.dtypes))
    return next(fitting, None) if is_floating(dtype) else None


def load_widenings(path: Path) -> tuple[Widening, ...]:
    """Reads a YAML file of entries. Raises `SourceError`, naming the place, if one is malformed."""
    document = load_yaml(path)
    entries = document.with_keys(["widen"]).get("widen") if isinstance(document, Section) else document
    if entries is None:
        return ()
    if not isinstance(entries, list):
        raise SourceError(f"{path}: expected 'widen:' and a list of entries such as {_FORM}")
    for position, entry in enumerate(entries, 1):
        if not isinstance(entry, Section | None):
            raise SourceError(f"{path}: entry {position} is not a mapping; write it as {_FORM}")
    return tuple(
        _widening(entry.with_keys(["op", "dtype", "factor", "reason"])) for entry in entries if entry is not None
    )


def _widening(entry: Section) -> Widening:
    op, factor, spellings = entry.get("op"), entry.numbers("factor"), entry.get("dtype")
    if not isinstance(op, str) or not op.strip():
        raise entry.error("op", "'op' must name an operator, such as torch.addmm")
    if isinstance(factor, bool) or not isinstance(factor, int | float) or not 1 <= factor <= 1e9:
        raise entry.error("factor", f"'factor' must be a number from 1 to 1e9, such as 2, and not {factor!r}")
    dtypes = []
    for spelling in spellings if isinstance(spellings, list) else [spellings] * (spellings is not None):
        dtype = canonical_dtype(str(spelling))
        if dtype is None:
            raise entry.error("dtype", f"unknown dtype '{spelling}'{did_you_mean(str(spelling), ITEM_SIZES)}")
        if not is_floating(dtype):
            raise entry.error("dtype", f"{dtype} outputs are exact and have no budget; waive the cases instead")
        dtypes.append(dtype)
    return Widening(op.strip(), tuple(dtypes), float(factor), " ".join(str(entry.get("reason") or "").split()))
