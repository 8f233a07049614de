"""What `golden replay` was asked for."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from goldenstore.comparison.widening import Widening

KernelTable = Callable[[], Mapping[str, Callable[..., Any]]]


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


@dataclass(frozen=True)
class ReplayOptions:
    device: str = "npu:0"
    device_defaults: bool = False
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

    def rerun_command(self, bundle: str, case_id: str) -> str:
        """Replays one case as this run did."""
        words = ["golden", "replay", bundle, "-k", case_id, "--device", self.device, *self.judging.flags()]
        words += [word for op, target in self.kernels.items() for word in ("--kernel", f"{op}={target}")]
        words += [word for module in self.imports for word in ("--import", module)]
        words += ["--device-defaults"] * self.device_defaults
        words += ["--repeat", str(self.repeat)] * (self.repeat > 1)
        words += ["--timeout", f"{self.timeout:g}"] * (self.timeout != ReplayOptions.timeout)
        return shlex.join(words)
