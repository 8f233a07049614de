"""Copies cases from one or more bundles into a new one, as `golden merge` does."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from goldenstore.bundle.layout import Entry, Manifest
from goldenstore.bundle.packing import copy_case
from goldenstore.bundle.reader import Bundle
from goldenstore.bundle.writer import BundleWriter
from goldenstore.errors import BundleError, UsageError

_MOST_NAMED = 10


class Merged(NamedTuple):
    """How many cases a merge wrote, and which it could not read."""

    cases: int
    lost: list[str]
    """The damaged cases that salvaging left out."""


def readable_entries(bundle: Bundle, lost: list[str] | None) -> Iterator[tuple[int, Entry]]:
    """Yields the position and entry of each case in `bundle`.

    A case whose entry is damaged is noted in `lost` and skipped. If `lost` is None, it raises `BundleError`.
    """
    for number in range(len(bundle)):
        try:
            yield number, bundle.entry(number)
        except BundleError:
            if lost is None:
                raise
            lost.append(f"case number {number + 1} of {bundle.name}")


def merge(
    bundles: Sequence[Bundle],
    target: Path,
    selects: Callable[[str], bool],
    salvage: bool = False,
    allow_empty: bool = False,
) -> Merged:
    """Writes the selected cases of several bundles to one, each with its digest and format version unchanged.

    Identical cases are written once. Different cases with the same id raise `UsageError`.

    Args:
        bundles: The open bundles to copy from, in order.
        target: The file to write, which may be one of the bundles.
        selects: Says, given a case's id, whether to copy it.
        salvage: Leave damaged cases out instead of raising `BundleError`.
        allow_empty: Write a bundle even if it has no case, instead of raising `UsageError`.
    """
    lost: list[str] = []
    chosen = [
        (bundle, number, entry)
        for bundle in bundles
        for number, entry in readable_entries(bundle, lost if salvage else None)
        if selects(entry.id)
    ]
    _refuse_conflicts(chosen)
    written: set[str] = set()
    with BundleWriter.create(target, _joined([bundle.manifest for bundle in bundles])) as writer:
        for bundle, number, entry in chosen:
            if entry.id in written:
                continue
            try:
                packed = copy_case(bundle, number)
            except BundleError as error:
                if not salvage:
                    raise BundleError(f"{error} `golden merge --salvage` keeps the intact cases.") from error
                lost.append(entry.id)
                continue
            writer.add_packed(packed)
            written.add(entry.id)
        if not written and not allow_empty:
            raise UsageError(f"no {'intact' if lost else 'selected'} case is there to write; `golden ls` lists the ids")
    return Merged(len(written), [name for name in dict.fromkeys(lost) if name not in written])


def _refuse_conflicts(chosen: list[tuple[Bundle, int, Entry]]) -> None:
    first: dict[str, tuple[str, str]] = {}
    conflicts = []
    for bundle, _, entry in chosen:
        name, digest = first.setdefault(entry.id, (bundle.name, entry.digest))
        if digest != entry.digest:
            conflicts.append(f"\n  {entry.id} in {name} and {bundle.name}")
    if conflicts:
        more = f"\n  and {len(conflicts) - _MOST_NAMED:,} more" if len(conflicts) > _MOST_NAMED else ""
        raise UsageError(
            f"different cases have the same id; leave them out with -k, or rename and record again:"
            f"{''.join(conflicts[:_MOST_NAMED])}{more}"
        )


def _joined(manifests: list[Manifest]) -> Manifest:
    """The merged bundle's manifest. Where the bundles' environments or seeds differ, it lists all the values."""
    sources = tuple(dict.fromkeys(source for manifest in manifests for source in manifest.sources))
    environments = [manifest.environment for manifest in manifests]
    environment = {
        key: ", ".join(dict.fromkeys(one[key] for one in environments if key in one))
        for key in dict.fromkeys(key for one in environments for key in one)
    }
    seeds = list(dict.fromkeys(manifest.seed for manifest in manifests))
    if len(seeds) > 1:
        environment["seeds"] = ", ".join(map(str, seeds))
    return Manifest(seeds[0], sources, environment, command="merge")
