"""The forms of `golden capture` and `golden replay` that work on a program's modules."""

import os
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NoReturn

import click
from click.core import ParameterSource

from goldenstore.bundle import Bundle
from goldenstore.cli import AUTOLOAD, USERS_AUTOLOAD, options
from goldenstore.cli.outcome import recording_outcome, tell
from goldenstore.errors import UsageError
from goldenstore.model.module_call import MODULE_OP
from goldenstore.model.result import Report
from goldenstore.model.selection import matcher, require_each_matches
from goldenstore.modules.programs import Program, replay_twice
from goldenstore.recorders.capture.launch import program_name, program_words
from goldenstore.remote.opening import local_copies
from goldenstore.remote.remote import is_remote
from goldenstore.replay.known_failures.waivers import Waivers
from goldenstore.replay.options import ReplayOptions

_PROGRAM = "goldenstore.program"
_CAPTURE_FLAGS = ("--modules", "--output", "--max-bytes", "--json", "--force")
_REPLAY_FLAGS = (
    *("-k", "--module-map", "--device", "--device-defaults", "--standard", "--rtol", "--atol", "--widen", "--soc"),
    *("--exclude", "--strict", "--waivers", "--json", "--html", "--junit", "--csv", "--force"),
)

module_map = click.option(
    "--module-map", type=options.INPUT_FILE, help="With a program: a YAML file of renamed and merged modules."
)


class TakesProgram(click.Command):
    """A command whose arguments may end in `-- SCRIPT.py ARGS` or `-- -m MODULE ARGS`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args[:-1] else len(args)
        # `--` also serves, as in any command, to name a bundle that starts with a dash.
        if at < len(args) and not args[at + 1].lower().endswith((".h5", ".hdf5")) and "://" not in args[at + 1]:
            args, ctx.meta[_PROGRAM] = args[:at], args[at + 1 :]
        return super().parse_args(ctx, args)


def capture_modules(words: Sequence[str], output: Path, max_bytes: int, json_file: Path | None) -> NoReturn:
    """Runs a program, records its modules, and exits with its status."""
    _refuse_other_flags(_CAPTURE_FLAGS, "--modules")
    asked = {"name": program_name(words), "max_bytes": max_bytes, "force": True}  # The option has checked the output.
    report, status = _program(words).run(("capture_modules", str(output), asked))
    idle = f"The program finished no call of a torch.nn.Module, so {output} was not written."
    tell(report, {"json": json_file}, recording_outcome(report, output) if report.cases else idle, stderr=True)
    raise click.exceptions.Exit(status)


def replay_program(bundles: Sequence[str], asked: ReplayOptions, map_file: Path | None) -> Report | None:
    """Replays a bundle of modules in the program that follows `--`. None if there is none, and none is needed."""
    command = click.get_current_context().meta.get(_PROGRAM)
    if command is None:
        if map_file:
            raise UsageError("--module-map needs a program: golden replay BUNDLE --module-map FILE -- SCRIPT.py")
        for path in filter(_holds_modules, bundles):
            raise UsageError(f"{path} holds modules, which only a program can run: golden replay {path} -- SCRIPT.py")
        return None
    _refuse_other_flags(_REPLAY_FLAGS, "a program")
    if len(bundles) > 1:
        raise UsageError("a program is replayed against one bundle")
    words = program_words(command)
    chosen = {"device": asked.device, "device_defaults": asked.device_defaults, "judging": asked.judging}
    # Every case is fetched and judged, whatever -k says, because each needs its caller and its children.
    with local_copies(bundles, ()) as names:
        ((path, name),) = names.items()
        with Bundle(path) as bundle:
            ids = [entry.id for entry in bundle.entries()]
        require_each_matches(asked.patterns, ids, name)
        report = replay_twice(_program(words), path, chosen | {"module_map": map_file})

    is_selected, waivers = matcher(asked.patterns, ids), Waivers(asked.waivers, ids)
    report.cases = [result for result in report.cases if is_selected(result.id)]
    ending = shlex.join([*(["--module-map", str(map_file)] if map_file else []), "--", *words])
    for result in report.cases:
        waivers.apply(result, report.environment)
        result.bundle = name
        result.rerun = f"{asked.rerun_command(name, result.id)} {ending}" if result.is_bad() else ""
    return report


def _holds_modules(path: str) -> bool:
    if is_remote(path):
        return False
    with Bundle(path) as bundle:
        return len(bundle) > 0 and MODULE_OP in bundle.entry(0).other_ops


def _refuse_other_flags(allowed: Collection[str], form: str) -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        is_given = context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE
        if is_given and isinstance(parameter, click.Option) and not set(parameter.opts) & set(allowed):
            raise UsageError(f"{parameter.opts[-1]} does not apply with {form}; leave it out")


def _program(words: Sequence[str]) -> Program:
    """The program gets the environment as the user had it, before `main` turned off torch's loading of torch_npu."""
    environment = {name: value for name, value in os.environ.items() if name != AUTOLOAD}
    return Program(words, environment if USERS_AUTOLOAD is None else {**environment, AUTOLOAD: USERS_AUTOLOAD})
