"""Every option that decides how a case is run or judged.

To add an option:

1. Add a field to `RunningOptions` or `JudgingOptions` below. The commands, pytest and the rerun command now have it.
2. Add a keyword of the same name to `replay_bundle` in `goldenstore/api/replaying.py`, for editors and type checkers.
3. Read it where it takes effect, as an attribute of `ReplayOptions` or `Judging`, which extend these two classes.

An option that only `golden replay` takes, such as `--shard`, is declared in `goldenstore/cli/replay.py` instead.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from goldenstore.options.kinds import Choice, Count, InputFile, Kernels, Kind, Names, Seconds, Soc, Switch, Tolerance
from goldenstore.options.option import option

ATB_ROUTES = ("test-library", "torch_atb", "torch_npu")
"""The ways in which an NPU can run an ATB operation. The best comes first."""


@dataclass(frozen=True)
class RunningOptions:
    """How a case is run. `replay`, `shrink`, `repro`, `replay_bundle` and pytest take these."""

    device: str = option(
        "--device",
        Kind(),
        "npu:0",
        "npu:N, npu:0,npu:1, npu:all, cuda, paddle:PLACE, or cpu for a self-check.",
        metavar="DEVICE",
        show_default=True,
        is_condition=False,  # Any card of the same chip will do, and a report's environment names the chip.
    )
    device_defaults: bool = option(
        "--device-defaults", Switch(), False, "Leave HF32 and other precision settings as the host has them."
    )
    atb_route: str = option(
        "--atb-route", Choice(ATB_ROUTES), "", "How an NPU runs ATB cases.  [default: the best present]"
    )
    kernels: Mapping[str, str] = option(
        "--kernel", Kernels(), {}, "Run your function in the place of an operator. Repeats.", metavar="OP=FILE.py:FUNC"
    )
    imports: tuple[str, ...] = option(
        "--import", Names(), (), "A module or .py file that registers operators. Repeats.", metavar="MODULE"
    )
    compile: bool = option("--compile", Switch(), False, "Run each step through torch.compile.")
    compile_backend: str | None = option(
        "--compile-backend", Kind(), None, "Its backend.  [default: torchair on an NPU, else inductor]", metavar="NAME"
    )
    repeat: int = option("--repeat", Count(), 1, "Run each case this often, to find flaky kernels.", metavar="N")
    timeout: float = option(
        "--timeout",
        Seconds(),
        600.0,
        "Seconds after which a case counts as crashed.",
        metavar="SECONDS",
        show_default=True,
        is_condition=False,  # Running a slow case again with more time is the way to settle it.
    )


@dataclass(frozen=True)
class JudgingOptions:
    """How a case's outputs are judged. Whatever takes `RunningOptions` takes these too, and so does `judge`."""

    standards: tuple[str, ...] = option(
        "--standard",
        Names(),
        (),
        "The pass rule. Repeats, and the first decides.  [default: calibrated]",
        metavar="NAME",
        is_condition=False,  # `Judging.conditions` records the standards in effect, however they were asked for.
    )
    rtol: float | None = option(
        "--rtol", Tolerance(), None, "Judge by a fixed relative tolerance instead.", metavar="X"
    )
    atol: float | None = option(
        "--atol", Tolerance(), None, "Judge by a fixed absolute tolerance instead.", metavar="X"
    )
    widen: str | None = option(
        "--widen",
        InputFile(),
        None,
        "A YAML file that widens the budget for some operators and dtypes.",
        metavar="FILE",
        is_condition=False,  # `Judging.conditions` records what the file holds, which matters more than its name.
    )
    soc: str | None = option(
        "--soc", Soc(), None, "Allow for this chip's documented arithmetic.  [default: the NPU's own]", metavar="NAME"
    )


@dataclass(frozen=True)
class OutcomeOptions:
    """Which results make a run fail. These apply once a case is judged, so no rerun command repeats them."""

    waivers: str | None = option("--waivers", InputFile(), None, "A YAML file of known failures.", metavar="FILE")
    strict: bool = option(
        "--strict", Switch(), False, "Exit 1 for an inconclusive case, or a skip that its `requires` did not cause."
    )
