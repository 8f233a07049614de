"""How outputs are to be judged: the user's judging options, with the file that `--widen` names already read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from goldenstore.errors import UsageError
from goldenstore.options.declarations import JudgingOptions
from goldenstore.options.option import accepted_values, flags_of
from goldenstore.verdict import STANDARDS
from goldenstore.verdict.widening import Widening, load_widenings

_DEFAULT_STANDARD = "calibrated"


@dataclass(frozen=True)
class Judging(JudgingOptions):
    """What a `Judge` goes by. The fields that users set are declared in `JudgingOptions`."""

    widenings: tuple[Widening, ...] = ()
    """The entries of the `widen` file."""

    @classmethod
    def from_user(cls, given: Mapping[str, Any]) -> "Judging":
        """Checks what a user gave, and reads the `widen` file.

        Args:
            given: A value, or None, under the name of each field of `JudgingOptions`. Other keys are ignored.
        """
        judging = cls(**accepted_values(JudgingOptions, given))
        for name in judging.standards:
            STANDARDS.require(name)
        if judging.widen is None:
            return judging
        if "calibrated" not in judging.names:
            raise UsageError(
                "--widen applies to the calibrated standard alone; add --standard calibrated or leave it out"
            )
        return replace(judging, widenings=load_widenings(Path(judging.widen)))

    @property
    def has_tolerance(self) -> bool:
        return self.rtol is not None or self.atol is not None

    @property
    def names(self) -> list[str]:
        """The standards in effect, of which the first decides. `--rtol` or `--atol` puts `tolerance` first."""
        return list(dict.fromkeys(["tolerance"] * self.has_tolerance + list(self.standards))) or [_DEFAULT_STANDARD]

    def conditions(self) -> tuple[str, ...]:
        """Each way in which this differs from the default judging, such as `--rtol 0.01`, for `Result.run_with`."""
        standards = [] if self.names == [_DEFAULT_STANDARD] else self.names
        return (
            *(f"--standard {name}" for name in standards),
            *(" ".join(words) for words in flags_of(self, only_conditions=True)),
            *(f"--widen {widening._replace(reason='')}" for widening in self.widenings),
        )
