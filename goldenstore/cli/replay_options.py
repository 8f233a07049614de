"""The options of every command that runs or judges cases."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from goldenstore import replay_request
from goldenstore.cli import options
from goldenstore.replay.atb.routes import ROUTES
from goldenstore.replay.options import ReplayOptions, kernel_table

Command = Callable[..., None]

_JUDGING = {
    "standards": click.option(
        "--standard",
        "standards",
        multiple=True,
        metavar="NAME",
        help="The pass rule. Repeats, and the first decides.  [default: calibrated]",
    ),
    "rtol": click.option("--rtol", type=options.Amount(), help="Judge by a fixed relative tolerance instead."),
    "atol": click.option("--atol", type=options.Amount(), help="Judge by a fixed absolute tolerance instead."),
    "widen": click.option(
        "--widen",
        type=click.Path(dir_okay=False, path_type=Path),
        help="A YAML file that widens the budget for some operators and dtypes.",
    ),
}
_RUNNING = {
    "device": click.option(
        "--device",
        default=ReplayOptions.device,
        show_default=True,
        metavar="DEVICE",
        help="npu:N, npu:0,npu:1, npu:all, cuda, paddle:PLACE, or cpu for a self-check.",
    ),
    "device_defaults": click.option(
        "--device-defaults", is_flag=True, help="Leave HF32 and other precision settings as the host has them."
    ),
    "atb_route": click.option(
        "--atb-route", type=click.Choice(ROUTES), help="How an NPU runs ATB cases.  [default: the best present]"
    ),
    "kernels": click.option(
        "--kernel",
        "kernels",
        multiple=True,
        metavar="OP=FILE.py:FUNC",
        callback=lambda context, option, given: kernel_table(given),
        help="Run your function in the place of an operator. Repeats.",
    ),
    "imports": options.imports,
    "compile": click.option("--compile", is_flag=True, help="Run each step through torch.compile."),
    "compile_backend": click.option(
        "--compile-backend", metavar="NAME", help="Its backend.  [default: torchair on an NPU, else inductor]"
    ),
    "repeat": click.option(
        "--repeat", type=options.Count(), default=1, help="Run each case this often, to find flaky kernels."
    ),
    "timeout": click.option(
        "--timeout",
        type=options.Seconds(),
        default=ReplayOptions.timeout,
        show_default=True,
        help="Seconds after which a case counts as crashed.",
    ),
}


def judging_options(command: Command) -> Command:
    """Passes them as `judging`."""

    @functools.wraps(command)
    def with_judging(**given: Any) -> None:
        judging = replay_request.judging(**{name: given.pop(name) for name in _JUDGING})
        command(judging=judging, **given)

    return options.with_options(with_judging, _JUDGING.values())


def replay_options(command: Command) -> Command:
    """Passes them, with those of judging, as `asked`."""

    @functools.wraps(command)
    def with_asked(**given: Any) -> None:
        asked = replay_request.replay_options(**{name: given.pop(name) for name in ("judging", *_RUNNING)})
        command(asked=asked, **given)

    return options.with_options(judging_options(with_asked), _RUNNING.values())
