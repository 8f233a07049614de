"""`golden ops` lists the operators that have a CPU reference or a built-in suite."""

import inspect
import shutil
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from goldenstore.cli import options
from goldenstore.cli.outcome import STDOUT, prepare_outputs, save_json
from goldenstore.errors import UsageError
from goldenstore.plugins import did_you_mean
from goldenstore.reports.text import counted


class Chip(msgspec.Struct):
    """How many of an operator's built-in cases are for a chip, and the first CANN that runs any and all of them."""

    cases: int
    oldest_cann: str
    cann_for_all: str


class Operator(msgspec.Struct):
    """One entry of the listing. Its fields are those of `--json`."""

    op: str
    summary: str
    parameters: list[str]
    modes: list[str]
    refuses: list[str]
    suites: dict[str, int]
    """The number of cases that each built-in suite lists, not counting those that recording derives from them."""
    chips: dict[str, Chip]
    """By SoC family. A chip that has no built-in case is left out."""


def describe(op: str, reference: Callable[..., Any] | None, suites: dict[str, int], chips: dict[str, Chip]) -> Operator:
    """Builds an entry from the reference's docstring: its first paragraph, and its `Modes:` and `Refuses:` ones."""
    if reference is None or not inspect.isfunction(inspect.unwrap(reference)):
        return Operator(op, "", [], [], [], suites, chips)
    summary, *rest = (" ".join(paragraph.split()) for paragraph in (reference.__doc__ or "").split("\n\n"))
    labelled = {label: text.rstrip(".").split("; ") for label, _, text in (part.partition(": ") for part in rest)}
    parameters = [str(one.replace(annotation=one.empty)) for one in inspect.signature(reference).parameters.values()]
    return Operator(op, summary, parameters, labelled.get("Modes", []), labelled.get("Refuses", []), suites, chips)


def catalogue(words: tuple[str, ...]) -> list[Operator]:
    """The operators whose name contains one of the words, or all of them if there are no words."""
    from goldenstore.recorders.references import all_references
    from goldenstore.recorders.sources.builtin_coverage import builtin_cases, coverage_by_chip

    cases = defaultdict(list)
    for case in builtin_cases():
        cases[case.op].append(case)
    references = all_references()
    names = sorted({*references, *cases})
    for word in words:
        if not any(word.lower() in name.lower() for name in names):
            hint = did_you_mean(word, [name.rpartition(".")[2] for name in names])
            raise UsageError(f"no operator with a reference or a built-in suite has '{word}' in its name{hint}")
    chosen = [name for name in names if not words or any(word.lower() in name.lower() for word in words)]
    operators = []
    for name in chosen:
        suites = Counter(f"builtin:{case.suite}" for case in cases[name])
        chips = {family: Chip(*coverage) for family, coverage in coverage_by_chip(cases[name]).items()}
        operators.append(describe(name, references.get(name), dict(suites), chips))
    return operators


def describe_chips(chips: dict[str, Chip]) -> str:
    """The chips in words. Those with the same figures are named together."""
    families = defaultdict(list)
    for family, chip in chips.items():
        later = "" if chip.cann_for_all == chip.oldest_cann else f", all from {chip.cann_for_all}"
        families[f"{counted(chip.cases, 'case')} from CANN {chip.oldest_cann}{later}"].append(family)
    return "; ".join(f"{', '.join(names)} ({figures})" for figures, names in families.items())


def print_operator(operator: Operator, long: bool) -> None:
    suites = ", ".join(f"{name} ({counted(count, 'case')})" for name, count in operator.suites.items())
    print(f"{operator.op}  {suites}".rstrip())
    details = {
        "": operator.summary if long else "",
        "takes: ": ", ".join(operator.parameters) if long else "",
        "chips: ": describe_chips(operator.chips),
        "modes: ": "; ".join(operator.modes),
        "refuses: ": "; ".join(operator.refuses),
    }
    width = min(shutil.get_terminal_size().columns, 120)
    for label, text in details.items():
        if text:
            print(textwrap.fill(label + text, width, initial_indent=" " * 4, subsequent_indent=" " * (4 + len(label))))


@click.command("ops")
@click.argument("words", metavar="[TEXT]...", nargs=-1)
@click.option("-l", "--long", is_flag=True, help="Also show what each operator computes, and its parameters.")
@options.json_file
def command(words: tuple[str, ...], long: bool, json_file: Path | None) -> None:
    """List the operators with a reference or a built-in suite.

    TEXT keeps those whose name contains it. Whatever torch itself runs on the CPU needs no reference.
    """
    prepare_outputs([json_file], [])
    operators = catalogue(words)
    if json_file:
        save_json({"operators": operators}, json_file)
    if json_file != STDOUT:
        for operator in operators:
            print_operator(operator, long)
