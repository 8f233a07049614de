"""What `golden replay` was asked for."""

import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from goldenstore.errors import UsageError
from goldenstore.replay.known_failures.rerun import Rerun
from goldenstore.replay.known_failures.waivers import Waiver
from goldenstore.verdict.judging import Judging

KernelTable = Callable[[], Mapping[str, Callable[..., Any]]]


@dataclass(frozen=True)
class ReplayOptions:
    device: str = "npu:0"
    device_defaults: bool = False
    atb_route: str = ""
    judging: Judging = field(default_factory=Judging)
    kernels: Mapping[str, str] = field(default_factory=dict)
    """`FILE.py:FUNC` for each operator that it replaces."""
    imports: tuple[str, ...] = ()
    references: KernelTable | None = None
    """Gives the CPU device its functions for operators that only accelerators have. Called in the worker."""
    patterns: tuple[str, ...] = ()
    shard: tuple[int, int] = (1, 1)
    repeat: int = 1
    timeout: float = 600.0
    jobs: int = 1
    timed: bool = False
    compile: str | None = None
    """The backend of `torch.compile` that every step goes through."""
    rerun: Rerun | None = None
    """Replay no case but those that an earlier report leaves."""
    waivers: tuple[Waiver, ...] = ()
    save_failures: Path | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    """What to call a bundle that is the local copy of a URL."""

    def name_of(self, path: str) -> str:
        return self.names.get(path, path)

    def for_ops(self, ops: Collection[str]) -> "ReplayOptions":
        """With only the kernels that take the place of these operators."""
        return replace(self, kernels={op: target for op, target in self.kernels.items() if op in ops})

    def rerun_command(self, bundle: str, case_id: str) -> str:
        """Replays one case as this run did."""
        words = ["golden", "replay", bundle, "-k", case_id, "--device", self.device, *self.judging.flags()]
        words += [word for op, target in self.kernels.items() for word in ("--kernel", f"{op}={target}")]
        words += [word for module in self.imports for word in ("--import", module)]
        words += ["--device-defaults"] * self.device_defaults
        words += ["--compile", "--compile-backend", self.compile] if self.compile else []
        words += ["--atb-route", self.atb_route] * bool(self.atb_route)
        words += ["--repeat", str(self.repeat)] * (self.repeat > 1)
        words += ["--timeout", f"{self.timeout:g}"] * (self.timeout != ReplayOptions.timeout)
        return shlex.join(words)


def kernel_table(given: Iterable[str]) -> dict[str, str]:
    """Reads `OP=FILE.py:FUNC` texts."""
    table: dict[str, str] = {}
    for text in given:
        op, _, target = (part.strip() for part in text.partition("="))
        if not op or ":" not in target:
            raise UsageError(f"--kernel '{text}' should have the form OP=FILE.py:FUNC")
        if table.setdefault(op, target) != target:
            raise UsageError(f"--kernel: {op} is given two kernels")
    return table
