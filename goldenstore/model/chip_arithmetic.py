"""Where each Ascend chip's documented arithmetic departs from IEEE 754. `docs/reference/chips.md` gives the sources."""

from typing import NamedTuple


class Arithmetic(NamedTuple):
    """The defaults describe IEEE arithmetic, as on a CPU."""

    saturates: bool = False
    """An overflow gives the largest finite number, and there is no infinity or NaN."""
    flushes: bool = False
    """Exp, Ln, Sqrt, Div, Reciprocal and Rsqrt turn subnormal operands and results into zero."""

    def __str__(self) -> str:
        departures = ["overflow saturates"] * self.saturates + ["Exp/Ln/Sqrt/Div flush subnormals"] * self.flushes
        return "; ".join(departures) or "IEEE"


ARITHMETIC = {
    "Ascend910A": Arithmetic(saturates=True),
    "Ascend910B": Arithmetic(),
    "Ascend910_93": Arithmetic(),
    "Ascend310P": Arithmetic(saturates=True),
    "Ascend310B": Arithmetic(saturates=True),
    "Ascend950": Arithmetic(flushes=True),
}
"""By SoC family."""


def arithmetic_in_force(chosen: str | None, card: str | None = None, card_saturates: bool = False) -> Arithmetic:
    """The arithmetic by which a run is judged.

    Args:
        chosen: The family that `--soc` names, if any.
        card: The family of the NPU that ran the case, if one did.
        card_saturates: Whether that NPU says that it saturates. A host can switch this, so it overrules the table.
    """
    if card in ARITHMETIC:
        return ARITHMETIC[card]._replace(saturates=card_saturates)
    documented = ARITHMETIC[chosen] if chosen else Arithmetic()
    return documented._replace(saturates=documented.saturates or card_saturates)


def arithmetic_entry(family: str | None, arithmetic: Arithmetic | None = None) -> dict[str, str]:
    """The entry that names a family's arithmetic in a report's environment. It is empty if there is no family."""
    return {"arithmetic": f"{family} ({arithmetic or ARITHMETIC[family]})"} if family else {}
