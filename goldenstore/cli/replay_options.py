"""Gives a command the running and judging options that `goldenstore.options.declarations` lists."""

import functools
from collections.abc import Callable
from typing import Any

from goldenstore.cli.options import Command, declared_option, with_options
from goldenstore.options.declarations import JudgingOptions, RunningOptions
from goldenstore.options.option import options_of
from goldenstore.recorders.references import all_references
from goldenstore.replay.options import ReplayOptions
from goldenstore.verdict.judging import Judging


def judging_options(command: Command) -> Command:
    """Adds the judging options, which the command receives as one `Judging` named `judging`."""
    return _with_groups(command, [JudgingOptions], "judging", Judging.from_user)


def replay_options(command: Command) -> Command:
    """Adds the running and judging options, which the command receives as one `ReplayOptions` named `asked`."""
    build = functools.partial(ReplayOptions.from_user, references=all_references)
    return _with_groups(command, [RunningOptions, JudgingOptions], "asked", build)


def _with_groups(
    command: Command, groups: list[type], parameter: str, build: Callable[[dict[str, Any]], object]
) -> Command:
    flags = {name: declared_option(group, name) for group in groups for name in options_of(group)}

    @functools.wraps(command)
    def with_values_gathered(**given: Any) -> None:
        gathered = build({name: given.pop(name) for name in flags})
        command(**given, **{parameter: gathered})

    return with_options(with_values_gathered, flags.values())
