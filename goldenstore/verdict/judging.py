"""How outputs are to be judged: by which standards, and with which of a site's wider budgets."""

from dataclasses import dataclass

from goldenstore.verdict.widening import Widening


@dataclass(frozen=True)
class Judging:
    """The standards to hold outputs against. The first decides."""

    standards: tuple[str, ...] = ()
    rtol: float | None = None
    atol: float | None = None
    widen_file: str | None = None
    widenings: tuple[Widening, ...] = ()

    @property
    def has_tolerance(self) -> bool:
        return self.rtol is not None or self.atol is not None

    @property
    def names(self) -> list[str]:
        """`--rtol` and `--atol` make the standard `tolerance`, which comes first."""
        return list(dict.fromkeys(["tolerance"] * self.has_tolerance + list(self.standards))) or ["calibrated"]

    def flags(self) -> list[str]:
        given = [("--rtol", self.rtol), ("--atol", self.atol), *(("--standard", name) for name in self.standards)]
        given.append(("--widen", self.widen_file))
        return [word for flag, value in given if value is not None for word in (flag, str(value))]
