"""Shows the changes that `golden diff` found, grouped by kind and operator, as text or as a page."""

import html
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from string import Template

from goldenstore.reports.changes import KINDS, Change
from goldenstore.reports.text import counted, printable

Moved = Mapping[str, Sequence[str | None]]
"""The old and the new value of each entry of the environment that differs."""

_FEW = 20
_EXAMPLES = 3
_TONES = {"broke": "bad", "worse": "bad", "mended": "good", "more accurate": "good"}


def summary_of(changes: Sequence[Change]) -> dict[str, int]:
    """How many changes there are of each kind, in the order of `KINDS`."""
    counts = Counter(change.kind for change in changes)
    return {kind: counts[kind] for kind in KINDS if counts[kind]}


def change_lines(changes: Sequence[Change], moved: Moved) -> Iterator[str]:
    """The lines for a terminal. Of a kind with many changes, each operator shows a few."""
    yield from map(printable, _moved_lines(moved))
    for kind, total in summary_of(changes).items():
        yield f"{kind}:"
        for op, group in _by_operator(changes, kind):
            indent, shown = "  ", group if total <= _FEW else group[:_EXAMPLES]
            if len(group) > 1:
                indent = "    "
                yield printable(f"  {op}: {_group_words(group)}")
            yield from (printable(f"{indent}{change.id}  {change.detail}".rstrip()) for change in shown)
            if len(shown) < len(group):
                yield f"{indent}and {len(group) - len(shown):,} more; --json and --html have them all"
    yield ", ".join(f"{count:,} {kind}" for kind, count in summary_of(changes).items()) or "No case differs."


def change_page(changes: Sequence[Change], moved: Moved, old: str, new: str) -> str:
    """One HTML page that works offline, and needs no script."""
    totals, sections = [], []
    for kind, total in summary_of(changes).items():
        totals.append(f'<span class="{_TONES.get(kind, "other")}">{total:,} {kind}</span>')
        groups = "".join(_group_html(op, group, total <= _FEW) for op, group in _by_operator(changes, kind))
        sections.append(f'<h2>{kind} <small>{counted(total, "case")}</small></h2><div class="panel">{groups}</div>')
    folder = files(__package__) / "page"
    return Template((folder / "diff.html").read_text(encoding="utf-8")).substitute(
        style=(folder / "report.css").read_text(encoding="utf-8"),
        compared=_text(f"{old} → {new}"),
        headline=", ".join(totals) or "No case differs",
        moved="".join(f"<div><dd>{_text(line)}</dd></div>" for line in _moved_lines(moved)),
        sections="\n".join(sections),
    )


def _group_html(op: str, group: list[Change], is_open: bool) -> str:
    rows = "".join(f'<tr><th class="id">{_text(one.id)}</th><td>{_text(one.detail)}</td></tr>' for one in group)
    title = f"<b>{_text(op)}</b> <small>{_group_words(group)}</small>"
    return f'<details class="changes"{" open" * is_open}><summary>{title}</summary><table>{rows}</table></details>'


def _by_operator(changes: Sequence[Change], kind: str) -> list[tuple[str, list[Change]]]:
    """The changes of one kind for each operator, largest group first."""
    groups = defaultdict(list)
    for change in changes:
        if change.kind == kind:
            groups[change.op].append(change)
    return sorted(groups.items(), key=lambda pair: -len(pair[1]))


def _group_words(group: list[Change]) -> str:
    nearer = Counter(output.nearer for change in group for output in change.outputs)
    sides = [
        f"{side} is nearer the truth in {counted(nearer[side], 'output')}" for side in ("old", "new") if nearer[side]
    ]
    return "; ".join([counted(len(group), "case"), *sides])


def _moved_lines(moved: Moved) -> Iterator[str]:
    return (f"{key}: {before or 'none'} -> {after or 'none'}" for key, (before, after) in moved.items())


def _text(words: str) -> str:
    return html.escape(printable(words))
