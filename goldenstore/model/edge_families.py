"""The families of edge cases, which a suite can leave out by name with `edges: {skip: [...]}`.

The label in an edge case's id says what was varied, so the families of a case are read from its id.
"""

import re
from collections.abc import Collection

LONGEST_SHORT_AXIS = 512
"""A case that makes an axis longer than this is in the family `long`, and not in `sizes`."""

FAMILIES: dict[str, tuple[str, ...]] = {
    "empty": (),
    "sizes": ("odd", "aligned", "single", "medium", "wide"),
    "long": ("same-sign", "zero-mean", "late-peak", "late-true", "late-false"),
    "layouts": ("transposed", "permuted", "channels-last", "sliced", "padded", "cropped", "offset", "expanded"),
    "broadcast": ("broadcast", "grown"),
    "axes": ("more-axes", "fewer-axes", "no-axes", "empty-list", "first-and-last"),
    "non-finite": ("nan", "inf", "-inf", "leading-inf", "inf-row"),
    "zeros": ("signed-zeros", "zero-row"),
    "ties": ("ties", "tied-peaks"),
    "subnormal": ("subnormal",),
    "small": ("small",),
    "spread": ("spread",),
    "large": ("large",),
    "shifted": ("shifted-up", "shifted-down", "negative"),
    "huge": ("huge",),
    "confident": ("confident",),
    "large-integers": ("beyond-2^11", "beyond-2^24", "beyond-2^53", "limits"),
    "scalars": (),
    "padding": ("padding", "all-padding"),
    "repeated": ("repeated",),
    "consecutive": ("consecutive", "nearly-consecutive"),
    "uneven": ("uneven",),
    "masked": ("masked-row", "true-row", "false-row"),
    "dtypes": ("float16", "bfloat16", "float32", "int32", "int64"),
    "optional": ("omitted",),
    "gradients": ("frozen", "unit"),
}
"""Each family, with the words that stand for it in a label. Sizes and scalars are written as numbers there."""

_FAMILY_OF_WORD = {word: family for family, words in FAMILIES.items() for word in words}
SKIPPABLE = tuple(dict.fromkeys([*FAMILIES, *_FAMILY_OF_WORD]))
"""What `skip` may list: a family, or one of its words."""
_EDGE_ID = re.compile(r"(.*)/edge\[([^\[\]]*)\]")


def split_edge_id(case_id: str) -> tuple[str, str] | None:
    """Returns the parent's id and the label of an edge case, or None for any other case."""
    found = _EDGE_ID.fullmatch(case_id)
    return (found[1], found[2]) if found else None


def families_of(label: str) -> set[str]:
    """Returns the families of a label such as `input.0.dim1=32769,input.0=nan`, which may be in several."""
    families = set()
    for part in label.split(","):
        subject, _, word = part.rpartition("=")
        if subject.startswith(("args.", "kwargs.")):
            families.add("scalars")
        elif word in _FAMILY_OF_WORD:
            families.add(_FAMILY_OF_WORD[word])
        elif re.fullmatch("[0-9]{1,18}", word) and subject != "fatal-trial":
            families.add("empty" if int(word) == 0 else "long" if int(word) > LONGEST_SHORT_AXIS else "sizes")
    return families


def is_skipped(label: str, skip: Collection[str]) -> bool:
    """Returns whether `skip` names one of a label's families, or one of the words in it."""
    words = {part.rpartition("=")[2] for part in label.split(",") if not part.startswith(("args.", "kwargs."))}
    return not (families_of(label) | words).isdisjoint(skip)
