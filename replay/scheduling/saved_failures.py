"""`--save-failures` and `--save-outputs`: write cases into a new bundle, with the outputs that the device gave."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldenstore.bundle import Bundle, BundleWriter, Manifest
from goldenstore.bundle.packing import pack_case
from goldenstore.errors import BundleError
from goldenstore.model.case import Program, Recording
from goldenstore.model.expectation import Value
from goldenstore.model.result import Result
from goldenstore.replay.scheduling.tickets import Ticket

if TYPE_CHECKING:
    from goldenstore.execution.observation import Observation


def keep_outputs(folder: Path, position: int, recording: Recording, seen: Observation) -> None:
    """Writes one case and its actual outputs to a file in `folder`, for `save_failures` to collect.

    This runs in a worker. A file is used so that no tensor has to cross a pipe.
    """
    from goldenstore.execution.kept_outputs import with_outputs

    # On a full disk the case keeps its verdict, and is saved without outputs if it can be saved at all.
    with contextlib.suppress(BundleError), BundleWriter.create(folder / f"{position}.h5", Manifest()) as writer:
        writer.add(with_outputs(recording, seen))


def save_failures(target: Path, folder: Path, failures: Iterable[tuple[Ticket, Result]], manifest: Manifest) -> None:
    """Collects the given cases into the bundle `target`, with the outputs that the workers left in `folder`.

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
                if not kept.exists():  # Any outputs that the source holds are another device's.
                    case = replace(case, programs=tuple(map(_without_outputs, case.programs)))
                notes = {key: text for key, text in case.notes.items() if key != "failure"}
                if result.is_bad():
                    notes["failure"] = result.reason.encode(errors="replace").decode()
                writer.add_packed(pack_case(Recording(replace(case, id=case_id, notes=notes), blobs)))


def _without_outputs(program: Program) -> Program:
    checks = (replace(check, actual=None) if isinstance(check, Value) else check for check in program.checks)
    return replace(program, checks=tuple(checks))
