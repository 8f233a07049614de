"""The click options and value types that several commands share.

Those that the Python API and pytest take too are built from `goldenstore.options.declarations`.
"""

import functools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from goldenstore.files.sizes import parse_size
from goldenstore.model.selection import with_exclusions
from goldenstore.model.soc import known_family
from goldenstore.options import kinds
from goldenstore.options.declarations import OutcomeOptions, RunningOptions
from goldenstore.options.option import options_of
from goldenstore.outputs import require_replaceable
from goldenstore.reports.files import FORMATS

Command = Callable[..., None]

INPUT_FILE = click.Path(dir_okay=False, path_type=Path)

_FORCE = "golden.force"
"""The key in click's `Context.meta` that says whether --force was given."""


class _LocalPath(click.Path):
    """A path to write to. A URL is refused, since it would become folders that have its password in their names."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if "://" in str(value):
            self.fail(f"{value} is a URL; write on this host, and publish a bundle with `golden push`", param, ctx)
        return super().convert(value, param, ctx)


class Output(_LocalPath):
    """A file to write. An existing file that this command did not write is refused here, before any work is done.

    Args:
        kind: The usual suffix of the file, such as `.json`, which says how to recognise the command's own output.
        check: False for a command that must read its inputs before it can recognise its own output. That command
            calls `require_replaceable` itself.
    """

    def __init__(self, kind: str, check: bool = True) -> None:
        super().__init__(dir_okay=False, readable=False, path_type=Path)
        self._kind = kind
        self._check = check

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-" and self._kind != ".json":
            self.fail("only --json writes to standard output; name a file", param, ctx)
        path = super().convert(value, param, ctx)
        if value != "-" and self._check and ctx and not ctx.resilient_parsing:
            require_replaceable(path, self._kind, str(ctx.command.name), ctx.meta.get(_FORCE, False))
        return path


def force(command: Command) -> Command:
    """Adds --force, once however many outputs the command has. `forced` tells whether it was given."""
    if any(param.name == "force" for param in getattr(command, "__click_params__", ())):
        return command
    return click.option(
        "--force",
        is_flag=True,
        is_eager=True,  # Parse it before the outputs, whose check needs it, wherever it was typed.
        expose_value=False,
        callback=lambda ctx, param, given: ctx.meta.update({_FORCE: given}),
        help="Replace an output file even if this command did not write it.",
    )(command)


def forced() -> bool:
    """Whether the running command was given --force."""
    return bool(click.get_current_context().meta.get(_FORCE))


def output_option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """An option that names something to write, with --force after it."""
    return lambda command: click.option(*names, **settings)(force(command))


class Count(click.IntRange):
    """A whole number from 1 up."""

    def __init__(self, most: int | None = None) -> None:
        super().__init__(1, most)
        self.name = "n"


class Amount(click.FloatRange):
    """A number that is zero or more. It refuses NaN, which click's range accepts since no comparison with it holds."""

    def __init__(self, name: str = "x", zero: bool = True) -> None:
        super().__init__(min=0, min_open=not zero)
        self.name = name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail(f"'{value}' is not a number", param, ctx) if math.isnan(number) else number


class Seconds(Amount):
    """A length of time above zero."""

    def __init__(self) -> None:
        super().__init__("seconds", zero=False)


class Size(click.ParamType):  # type: ignore[type-arg]  # Generic only in newer click.
    """A number of bytes, written as `4GiB` or the like."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return parse_size(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Soc(click.ParamType):  # type: ignore[type-arg]  # Generic only in newer click.
    """The name of an Ascend chip or family, which becomes that of the family."""

    name = "soc"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return known_family(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def declared_option(group: type, name: str) -> Callable[[Command], Command]:
    """The click option for one field of a class in `goldenstore.options.declarations`."""
    declared = options_of(group)[name]
    if isinstance(declared.kind, kinds.Switch):
        return click.option(declared.flag, name, is_flag=True, help=declared.help)
    return click.option(
        declared.flag,
        name,
        type=_click_type(declared.kind),
        multiple=declared.kind.repeats,
        default=declared.default if declared.show_default else None,
        show_default=declared.show_default,
        metavar=declared.metavar,
        help=declared.help,
    )


def _click_type(kind: kinds.Kind) -> Any:
    """click's own types show a range or the choices in `--help`, and complete file names in a shell."""
    match kind:
        case kinds.Choice():
            return click.Choice(kind.names)
        case kinds.InputFile():
            return INPUT_FILE
        case kinds.Count():
            return Count()
        case kinds.Seconds():
            return Seconds()
        case kinds.Tolerance():
            return Amount()
    return kind.word_type


def with_options(command: Command, options: Iterable[Callable[..., Any]]) -> Command:
    """Adds options to a command, so that `--help` lists them in the order given."""
    for option in reversed(list(options)):
        command = option(command)
    return command


def report_files(command: Command) -> Command:
    """Adds an option for each format of report, and passes those that are given as `files`."""

    @functools.wraps(command)
    def with_files(**arguments: Any) -> None:
        given = {name: arguments.pop(f"{name}_file") for name in FORMATS}
        command(files={name: path for name, path in given.items() if path}, **arguments)

    flags = (
        output_option(f"--{name}", f"{name}_file", type=Output(kind.suffix), help=kind.help)
        for name, kind in FORMATS.items()
    )
    return with_options(with_files, flags)


def selection(help: str) -> Callable[[Command], Command]:
    """Adds -k, with this text for `--help`, and --exclude. The command receives both together as `patterns`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_patterns(patterns: tuple[str, ...], excludes: tuple[str, ...], **arguments: Any) -> None:
            command(patterns=with_exclusions(patterns, excludes), **arguments)

        option = functools.partial(click.option, multiple=True, metavar="PATTERN")
        leave_out = option("--exclude", "excludes", help="Leave out the cases that this matches, as in -k. Repeats.")
        return with_options(with_patterns, [option("-k", "patterns", help=help), leave_out])

    return decorate


bundle_output = output_option("-o", "--output", required=True, type=Output(".h5"), help="The bundle to write.")
folder_output = output_option(
    "-o", "--output", required=True, type=_LocalPath(file_okay=False, path_type=Path), help="The folder to fill."
)
strict = declared_option(OutcomeOptions, "strict")
waivers = declared_option(OutcomeOptions, "waivers")
patterns = selection("Only cases whose id contains this; * is a wildcard. Repeats.")
json_file = output_option("--json", "json_file", type=Output(".json"), help=FORMATS["json"].help)
jobs = click.option("--jobs", type=Count(), default=1, show_default=True, help="Worker processes on the CPU.")
seed = click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Seed of what is drawn.")
soc = click.option("--soc", type=Soc(), help="The SoC family that ATB rows are taken for.")
imports = declared_option(RunningOptions, "imports")
reference_timeout = click.option("--timeout", type=Seconds(), help="Seconds after which a case is given up.")
ray = click.option("--ray", metavar="ADDRESS", help="Run on a Ray cluster: HOST:PORT, auto, or local to start one.")
