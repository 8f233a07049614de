"""Prints the summary that ends a run: the failures, a table by operator, the skips and the totals."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from goldenstore.model.result import BAD_STATUSES, Report, Result
from goldenstore.model.run_order import CHANGED_NOTE, UNSEEN_NOTE
from goldenstore.reports.grouping import Group, group_failures
from goldenstore.reports.refused_families import refused_families
from goldenstore.reports.run_summary import coverage_warning, firsts, non_finite_failure, place_words
from goldenstore.reports.text import counted, printable

_RECORDING = ("record", "capture")
_MOST_DETAILED = 50
_FEW = 20
_EXAMPLES = 3
_MOST_ROWS = 40
_REMARKS = ("mode", "widened", "repeat", "data", "unchecked")
_COLOURS = {
    "skipped": "yellow",
    "inconclusive": "yellow",
    "unsupported": "yellow",
    "repaired": "cyan",
    "waived": "cyan",
}
_WARNINGS = {
    "comparison-discarded": "the test throws this comparison's result away, so it could never fail there",
    "cpu-inaccurate": "torch's own CPU kernel is outside the budget, so the self-check rightly fails",
    "device-only-error": "the CPU reference does not raise the expected error, so the self-check fails",
    "no-reference": "there is no CPU reference, so the test's own expectation and tolerance decide",
    "test-disagrees": "the test's expectation and the CPU reference differ, so one of them is wrong",
    "weak-": "a wrong kernel could pass; change the data",
}


def print_report(report: Report, stderr: bool = False, last_word: str = "") -> None:
    """Prints a report to standard output, or to standard error. `last_word` is added to the closing line."""
    console = Console(stderr=stderr, highlight=False, markup=False, emoji=False, soft_wrap=True)
    _print_firsts(console, report)
    bad, groups = report.bad(), group_failures(report)
    if groups and len(bad) > _FEW:
        _print_grouped(console, groups)
    else:
        for result in bad[:_MOST_DETAILED]:
            _print_failure(console, result)
        if len(bad) > _MOST_DETAILED:
            console.print(f"... and {len(bad) - _MOST_DETAILED:,} more; --json has them all.\n")
    # The groups are printed last, because the end of the output is what stays on the screen.
    if len(groups) < len(bad) and groups:
        _print_groups(console, groups)
    if report.cases:
        console.print(_operator_table(report), soft_wrap=False)
    _print_inconclusive(console, report)
    _print_counts(console, "Skipped", Counter(report.skips))
    _print_counts(console, "Calls left out", Counter(report.left_out))
    _print_inputs(console, report, CHANGED_NOTE, "Tensors that changed between their producer and their consumer")
    _print_inputs(console, report, UNSEEN_NOTE, "Tensors made by code that the capture could not see")
    _print_counts(console, "Other standards disagree", Counter(_disagreements(report)))
    _print_counts(console, "Noted", Counter(_remarks(report)))
    _print_counts(console, "Waived", Counter(_waiver_reasons(report)))
    for result in [one for one in report.cases if "stale_waiver" in one.notes][:_MOST_DETAILED]:
        console.print(printable(f"{result.id} {result.notes['stale_waiver']}"), style="cyan")
    _print_counts(console, "Not waived", Counter(_noted(report, "not_waived")))
    _print_unmatched_waivers(console, report.unmatched_waivers)
    _print_times(console, report)
    if report.command in _RECORDING:
        _print_files_read(console, report)
        _print_warnings(console, report)
    else:
        _print_refused_families(console, report)
    console.print()
    if report.command not in _RECORDING and report.environment:
        console.print(
            printable(", ".join(f"{name} {value}" for name, value in report.environment.items())), style="dim"
        )
    if warning := coverage_warning(report):
        console.print(warning, style="yellow")
    if report.reused or report.dropped:
        console.print(f"Of the old bundle's cases, {report.reused:,} reused and {report.dropped:,} dropped.")
    totals = Text(", ").join(Text(f"{count:,} {status}", _colour(status)) for status, count in report.summary.items())
    busy = "" if report.device_busy is None else f", with the device busy for {report.device_busy:.0%} of the replay"
    ending = f" in {report.seconds:.1f} s{busy}" + ("." if report.complete else "; INCOMPLETE.")
    console.print(Text.assemble(totals or "No case ran", ending, f" {last_word}".rstrip(), style="bold"))
    # Every call may have passed, so the totals must not be the last word on such a run.
    if failure := non_finite_failure(report):
        console.print(printable(failure), style="bold red")


def _print_firsts(console: Console, report: Report) -> None:
    for title, result, words in firsts(report):
        console.print(Text.assemble((f"{title}: ", "bold red"), (printable(place_words(result)), "bold")))
        console.print(f"  {printable(result.id)}: {printable(words)}\n")


def _print_inputs(console: Console, report: Report, note: str, title: str) -> None:
    """Lists the calls that have a note about where their inputs came from."""
    noted = [result for result in report.cases if note in result.notes]
    if noted:
        console.print(f"\n{title}:", style="yellow")
    for result in noted[:_FEW]:
        console.print(Text.assemble("  ", (printable(result.id), "bold"), f": {printable(result.notes[note])}"))
    if len(noted) > _FEW:
        console.print(f"  and {len(noted) - _FEW:,} more; --json has them all")


def _colour(status: str) -> str:
    return "red" if status in BAD_STATUSES else _COLOURS.get(status, "green")


def _print_grouped(console: Console, groups: list[Group]) -> None:
    """Prints the failure groups, and then a few examples from each."""
    _print_groups(console, groups)
    shown = groups[:_MOST_DETAILED]
    each = min(_EXAMPLES, _MOST_DETAILED // len(shown))
    for group in shown:
        if len(group.cases) > 1:
            console.print(Text.assemble("== ", _title(group)), end="\n\n")
        for result in group.cases[:each]:
            _print_failure(console, result)
    if left := sum(len(group.cases) for group in groups) - sum(len(group.cases[:each]) for group in shown):
        console.print(f"... and {left:,} more; --json and --html have them all.\n")


def _print_groups(console: Console, groups: list[Group]) -> None:
    total = sum(len(group.cases) for group in groups)
    console.print(f"{counted(total, 'bad case')} in {counted(len(groups), 'group')}:", style="bold")
    for group in groups[:_MOST_ROWS]:
        console.print(Text.assemble((f"{len(group.cases):>7,} {group.status:8}", "red"), _title(group)))
        if group.diagnosis:
            share = f" ({group.diagnosed:,} of them)" * (group.diagnosed < len(group.cases))
            console.print(f"{'':16}{printable(group.diagnosis.text)}{share}", style="cyan")
        elif not group.cases[0].outputs:
            console.print(f"{'':16}{printable(group.cases[0].reason[:200])}")
    if len(groups) > _MOST_ROWS:
        console.print(f"{'':16}and {len(groups) - _MOST_ROWS:,} smaller groups")
    console.print()


def _title(group: Group) -> Text:
    alone = group.cases[0].id if len(group.cases) == 1 else "nothing found that sets these apart"
    passing = f" ({group.passing:,} such cases pass)" * bool(group.passing)
    return Text.assemble((printable(group.op), "bold"), f": {printable(group.condition or alone)}{passing}")


def _print_failure(console: Console, result: Result) -> None:
    console.print(Text.assemble((result.status.upper(), "bold red"), " ", (printable(result.id), "bold")))
    console.print(f"  {printable(result.headline if result.diagnosis else result.reason)}")
    if result.diagnosis:
        console.print(f"  diagnosis: {printable(result.diagnosis)}", style="cyan")
    if "raised_at" in result.notes:
        console.print(f"  raised at {printable(result.notes['raised_at'])}", style="cyan")
    if "not_waived" in result.notes:
        console.print(f"  not waived: {printable(result.notes['not_waived'])}", style="cyan")
    if "module" in result.notes:
        console.print(f"  called by {printable(result.notes['module'])}")
    if result.rerun:
        console.print(f"  rerun: {printable(result.rerun)}", style="dim")
    console.print()


def _operator_table(report: Report) -> Table:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in report.cases:
        counts[result.op or "(none)"][result.status] += 1
    rows = list(counts.items())
    if len(rows) > _MOST_ROWS:  # Operators with no bad case are merged into one row, so that the others stand out.
        sound = [op for op, row in rows if not BAD_STATUSES & set(row)]
        rows = [(op, row) for op, row in rows if BAD_STATUSES & set(row)]
        if sound:
            rows.append((f"{len(sound)} operators with no bad case", sum((counts[op] for op in sound), Counter())))
    statuses = list(report.summary)
    table = Table("operator", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    for status in statuses:
        table.add_column(status, justify="right", style=_colour(status))
    for op, row in rows:
        table.add_row(Text(printable(op)), *(f"{row[status]:,}" if row[status] else "" for status in statuses))
    return table


def _print_inconclusive(console: Console, report: Report) -> None:
    if not (count := report.summary.get("inconclusive")):
        return
    console.print("\nInconclusive, since a wrong kernel would pass too:", style="yellow")
    for result in itertools.islice((one for one in report.cases if one.status == "inconclusive"), _FEW):
        console.print(Text.assemble("  ", (printable(result.id), "bold"), f": {printable(result.reason)}"))
    if count > _FEW:
        console.print(f"  and {count - _FEW:,} more; --json has them all")


def _print_counts(console: Console, title: str, counts: Counter[str]) -> None:
    if counts:
        console.print(f"\n{title}:")
    for text, count in counts.most_common(_MOST_ROWS):
        console.print(f"{count:>7,}  {printable(text)}")
    if len(counts) > _MOST_ROWS:
        console.print(f"         and {len(counts) - _MOST_ROWS:,} rarer ones; --json has them all")


def _disagreements(report: Report) -> Iterable[str]:
    for result in report.cases:
        first = next(iter(result.standards), "")
        for name, passes in result.standards.items():
            if passes != result.standards[first]:
                yield f"{name} passes what {first} fails" if passes else f"{name} fails what {first} passes"


def _waiver_reasons(report: Report) -> Iterable[str]:
    return (result.waiver.reason for result in report.cases if result.waiver)


def _noted(report: Report, key: str) -> Iterable[str]:
    return (result.notes[key] for result in report.cases if key in result.notes)


def _print_files_read(console: Console, report: Report) -> None:
    """Lists every file whose tensors a suite took, since the bundle now shares them."""
    if files := dict.fromkeys(name for note in _noted(report, "files") for name in note.split(", ")):
        console.print("\nTensor files read:")
    for name in files:
        console.print(f"  {printable(name)}")


def _print_refused_families(console: Console, report: Report) -> None:
    for op, line in refused_families(report.cases).items():
        console.print(f"\n{printable(op)} refuses whole families of edge cases. If it is meant to, add to its suite:")
        console.print(f"  {line}", style="cyan")


def _print_unmatched_waivers(console: Console, patterns: list[str]) -> None:
    if patterns:
        console.print("\nWaivers that match no case:", style="yellow")
    for pattern in patterns[:_MOST_ROWS]:
        console.print(f"  {printable(pattern)}")
    if len(patterns) > _MOST_ROWS:
        console.print(f"  and {len(patterns) - _MOST_ROWS:,} more; --json has them all")


def _remarks(report: Report) -> Iterable[str]:
    """The notes that qualify a pass, such as a widened budget, and so must not be overlooked."""
    return (result.notes[key] for result in report.cases for key in _REMARKS if key in result.notes)


def _print_times(console: Console, report: Report) -> None:
    timed = sorted(
        ((one.device_seconds, one.id) for one in report.cases if one.device_seconds is not None), reverse=True
    )
    if timed:
        console.print("\nDevice time" + (" of the slowest (--json has them all):" if len(timed) > _MOST_ROWS else ":"))
    for seconds, case_id in timed[:_MOST_ROWS]:
        console.print(f"{seconds * 1000:>12.3f} ms  {printable(case_id)}")


def _print_warnings(console: Console, report: Report) -> None:
    tagged = defaultdict(list)
    for result in report.cases:
        for tag in result.tags:
            # An edge case is often weak by design, as an empty sum is, and the user cannot edit its data.
            if not (tag.startswith("weak") and "edge" in result.tags):
                tagged[tag].append(result.id)
    for tag, ids in tagged.items():
        for prefix, meaning in _WARNINGS.items():
            if tag.startswith(prefix):
                console.print(f"\n{len(ids):,} tagged {printable(tag)} ({meaning}):", style="yellow")
                console.print("  " + printable(", ".join(ids[:5])) + (", ..." if len(ids) > 5 else ""))
    if discarded := dict.fromkeys(one.notes["discarded"] for one in report.cases if "discarded" in one.notes):
        console.print("\nComparisons whose result the test throws away:", style="yellow")
        console.print("  " + printable(", ".join(discarded)))
