"""`--save-failures`: writes the bad cases into a new bundle, together with the outputs that the device gave."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldenstore.bundle import Bundle, BundleWriter, Manifest
from goldenstore.bundle.packing import pack_case
from goldenstore.errors import BundleError, Unsupported
from goldenstore.model.case import Recording
from goldenstore.model.expectation import Value
from goldenstore.model.result import Result
from goldenstore.replay.scheduling.tickets import Ticket

if TYPE_CHECKING:
    from goldenstore.execution.observation import Observation


def keep_failure(folder: Path, position: int, recording: Recording, seen: Observation) -> None:
    """Writes one failed case and its actual outputs to a file in `folder`, for `save_failures` to collect.

    This runs in a worker. A file is used so that no tensor has to cross a pipe.
    """
    from goldenstore.execution.tensors import store

    case, blobs = recording.case, list(recording.blobs)
    (program,) = case.programs
    checks = []
    for check in program.checks:
        if isinstance(check, Value):
            actual = seen.tensor(check.of)
            with contextlib.suppress(Unsupported):  # The kernel returned a kind of tensor that cannot be stored.
                check = replace(check, actual=None if actual is None else store(actual, blobs))
        checks.append(check)
    case = replace(case, programs=(replace(program, checks=tuple(checks)),))
    # On a full disk the case keeps its verdict, and is saved without outputs if it can be saved at all.
    with contextlib.suppress(BundleError), BundleWriter.create(folder / f"{position}.h5", Manifest()) as writer:
        writer.add(Recording(case, blobs))


def save_failures(target: Path, folder: Path, failures: Iterable[tuple[Ticket, Result]], manifest: Manifest) -> None:
    """Collects the bad cases into the bundle `target`, with the outputs that the workers left in `folder`.

    A case that gave no outputs is copied as it is. A case that several bundles hold alike is saved once. Different
    cases with the same id get the suffixes `~2`, `~3` and so on.
    """
    saved: set[tuple[str, str]] = set()
    taken: set[str] = set()
    with contextlib.ExitStack() as held, BundleWriter.create(target, replace(manifest, command="replay")) as writer:
        sources: dict[str, Bundle] = {}
        for (position, name, number, *_), result in failures:
            if name not in sources:
                sources[name] = held.enter_context(Bundle(name))
            entry = sources[name].entry(number)
            if (entry.id, entry.digest) in saved:
                continue
            saved.add((entry.id, entry.digest))
            ids = itertools.chain([entry.id], (f"{entry.id}~{count}" for count in itertools.count(2)))
            case_id = next(one for one in ids if one not in taken)
            taken.add(case_id)
            kept = folder / f"{position}.h5"
            with Bundle(kept) if kept.exists() else contextlib.nullcontext(sources[name]) as bundle:
                case, blobs = bundle.read(0 if kept.exists() else number)
                notes = {**case.notes, "failure": result.reason.encode(errors="replace").decode()}
                writer.add_packed(pack_case(Recording(replace(case, id=case_id, notes=notes), blobs)))
