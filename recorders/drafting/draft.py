"""What sources give to the recording pipeline: plans, which are cheap to list, and the drafts that workers build of
them.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import Blob, Case, Recording
from goldenstore.model.result import Result


@dataclass
class Draft:
    """A case that has its inputs but no expected outputs yet.

    The pipeline runs it on the CPU, and adds an expectation for each output of a named step and each input that is
    written to. A program that already has `Value` checks is stored as it is, without being run.
    """

    case: Case
    blobs: list[Blob]
    references: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """CPU functions for this case's operators, ahead of the registered references and torch's own."""
    edges: bool = False
    """Also record the cases that can be derived from this one."""
    only_accepted: bool = False
    """The case tests only that the device accepts the call, so it is kept although it has no output to compare."""
    only: Input | Output | None = None
    """The one tensor to judge, in place of everything that is named or written."""
    amend: Callable[[Recording, list[Any]], Recording] | None = None
    """Adjusts the case after calibration. It also gets the compared tensors as an ordinary CPU run gave them."""


@dataclass(frozen=True)
class Plan:
    """Instructions for building one or more cases. A plan holds no tensors, and can be pickled and sent to a worker."""

    id: str
    op: str
    build: Callable[[], Iterable[Draft | Result]]
    """Called in a worker. A result stands for a case that cannot be made, with the reason."""
    recipe: str = ""
    """Everything that the built cases depend on, besides the seed and the versions of golden and torch.

    Cases recorded earlier from the same recipe can be kept. With none, or with `runs_user_code`, they never are.
    """
    input_bytes: int = 0
    """The size of the inputs. It is known before building, so an oversized case is skipped without generating data."""
    expands: bool = False
    """The plan gives cases whose ids only start with its own, so `-k` is applied once they are built."""
    verify: Callable[[], None] | None = None
    """Called in a worker before anything is recorded. Raises `GoldenError` if the source is at fault."""
    portable: bool = False
    """Another host can build it, given `code`."""
    code: str = ""
    """The user's `FILE.py` or module that building it loads."""
    runs_user_code: bool = False
    """Code that is not golden's or torch's has a part in the cases, so nobody can list what they depend on."""

    @classmethod
    def without_case(cls, result: Result) -> "Plan":
        """A plan that only reports `result`, for a case that is already known to be impossible to record."""
        return cls(result.id, result.op, functools.partial(list, [result]))


@dataclass(frozen=True)
class RuleCheck:
    """A case that `golden check` holds to written rules, in place of trying it on a CPU reference."""

    id: str
    run: Callable[[], tuple[Result, Any]]
    """Returns the result, and the case in its source's own form, repaired if that was needed and possible.

    A source that has no repairs gives None for the case.
    """


@dataclass(frozen=True)
class SourceOptions:
    """The options of `golden record` that concern sources."""

    seed: int = 0
    soc: str | None = None
    """The SoC family to record for, such as `Ascend910B`."""
    folder: Path | None = None
    """The folder that was given, when the file was found in one."""
    dtypes: tuple[str, ...] = ()
    """The dtypes to make OpInfo's samples in. With none, the default ones are used."""
    max_samples: int = 10
    """The most samples to take of each OpInfo operator, in each dtype and form."""
    include_skipped: bool = False
    file_timeout: float = 600.0
    """The seconds that the tests of one file may take together."""
    max_comparisons: int | None = None
    """The most cases to take from one test method."""
    op_maps: tuple[Path, ...] = ()
    """The user's operator maps for ATK and TTK files, which add to the built-in one."""
    golden_scripts: tuple[str, ...] = ()
    """The user's `golden.py` files in TTK's form, which give the expected values of the operators that they name."""

    def file_id(self, path: Path) -> str:
        """What the ids of a file's cases start with: its name, or its path within the folder, less the suffix."""
        return (path.relative_to(self.folder) if self.folder else Path(path.name)).with_suffix("").as_posix()
