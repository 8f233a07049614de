"""Maps the names of Ascend chips (SoCs) to the families that `--soc` and a case's `requires` use."""

import re

FAMILIES = ("Ascend910A", "Ascend910B", "Ascend910_93", "Ascend310P", "Ascend310B", "Ascend950")

_FAMILY_PATTERNS = {
    "Ascend910A": r"910(a|proa|prob|premiuma)",
    "Ascend910B": r"910b(\d.*)?|a2",
    "Ascend910_93": r"910_93\d*|910c|a3",
    "Ascend310P": r"310p\d*",
    "Ascend310B": r"310b\d*",
    "Ascend950": r"950.*",
}


def soc_family(name: str) -> str | None:
    """The family for a `name` that a person typed, such as `910b` or `Ascend310P3`, or None if it is unknown."""
    short = name.strip().lower().removeprefix("ascend")
    return next((family for family, pattern in _FAMILY_PATTERNS.items() if re.fullmatch(pattern, short)), None)


def known_family(name: str) -> str:
    """Like `soc_family`, but raises `ValueError` for an unknown `name`."""
    family = soc_family(name)
    if family is None:
        raise ValueError(f"unknown SoC '{name}'; the families are {', '.join(FAMILIES)}")
    return family


def chip_family(reported_name: str) -> str | None:
    """The family of a chip whose driver calls it `reported_name`, or None if it is unknown."""
    # Without a suffix this is a first-generation chip, although people write it for the A2 family.
    return "Ascend910A" if reported_name == "Ascend910B" else soc_family(reported_name)
