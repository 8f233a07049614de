"""Everything that one replay was asked to do, as the engine and its workers receive it."""

import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from goldenstore.model.selection import exclusions, inclusions
from goldenstore.options.declarations import RunningOptions
from goldenstore.options.option import accepted_values, flags_of
from goldenstore.replay.known_failures.rerun import Rerun
from goldenstore.replay.known_failures.waivers import Waiver
from goldenstore.verdict.judging import Judging

KernelTable = Callable[[], Mapping[str, Callable[..., Any]]]


@dataclass(frozen=True)
class ReplayOptions(RunningOptions):
    """The options of `RunningOptions`, which say how each case is run, and those of the run as a whole."""

    judging: Judging = field(default_factory=Judging)
    references: KernelTable | None = None
    """Loads the functions that the CPU device runs for operators that only accelerators have. A worker calls it."""
    patterns: tuple[str, ...] = ()
    """The patterns of `-k` and `--exclude`. With none, every case is selected."""
    suite_kernels: Mapping[str, str] = field(default_factory=dict)
    """From `--kernels-from`. Those for operators that the bundles call join `kernels` when the replay starts."""
    shard: tuple[int, int] = (1, 1)
    """I and N of `--shard I/N`."""
    jobs: int = 1
    timed: bool = False
    rerun: Rerun | None = None
    """From `--failed-from`: replay only the cases that were bad, or never ran, in an earlier report."""
    waivers: tuple[Waiver, ...] = ()
    save_failures: Path | None = None
    save_outputs: Path | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    """For each bundle that is a local copy, the URL that reports should name in its place."""

    def __post_init__(self) -> None:
        # Either of `--compile` and `--compile-backend` implies the other, so both are set from here on.
        if self.compile or self.compile_backend:
            usual_backend = "torchair" if "npu" in self.device.lower() else "inductor"
            object.__setattr__(self, "compile", True)
            object.__setattr__(self, "compile_backend", self.compile_backend or usual_backend)

    @classmethod
    def from_user(cls, given: Mapping[str, Any], references: KernelTable) -> "ReplayOptions":
        """Checks the running and judging options that a user gave to a command, to `replay_bundle` or to pytest.

        Args:
            given: A value, or None, under the name of each field of `RunningOptions` and `JudgingOptions`. Other
                keys are ignored.
            references: See the field. The caller supplies it because `replay` may not import `recorders`.
        """
        return cls(judging=Judging.from_user(given), references=references, **accepted_values(RunningOptions, given))

    def name_of(self, path: str) -> str:
        """What to call the bundle at this path in reports and messages."""
        return self.names.get(path, path)

    def for_ops(self, ops: Collection[str]) -> "ReplayOptions":
        """A copy with only the kernels that take the place of these operators."""
        return replace(self, kernels={op: target for op, target in self.kernels.items() if op in ops})

    def rerun_command(self, bundle: str, case_id: str) -> str:
        """The shell command that replays one case as this run did. It names the device even if that is the default."""
        return self.replay_command([bundle], [case_id])

    def replay_command(self, bundles: Sequence[str], patterns: Sequence[str]) -> str:
        """The shell command that replays, as this run did, the cases of `bundles` that `patterns` select."""
        selection = [word for text in inclusions(patterns) for word in ("-k", text)]
        selection += [word for text in exclusions(patterns) for word in ("--exclude", text)]
        others = replace(self, device=RunningOptions.device)
        flags = [word for words in (*flags_of(self.judging), *flags_of(others)) for word in words]
        return shlex.join(["golden", "replay", *bundles, *selection, "--device", self.device, *flags])

    def conditions(self, ops: Collection[str]) -> tuple[str, ...]:
        """The options that change how a case with these operators is run or judged, for `Result.run_with`."""
        running = flags_of(self.for_ops(ops) if self.kernels else self, only_conditions=True)
        return (*sorted(" ".join(words) for words in running), *self.judging.conditions())
