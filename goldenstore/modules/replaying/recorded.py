"""Reads a bundle of module calls one step at a time."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from goldenstore.bundle import Bundle
from goldenstore.errors import BundleError
from goldenstore.execution.tensors import load
from goldenstore.model.case import Blob, Case
from goldenstore.model.expectation import Stored
from goldenstore.model.module_call import ModuleCall
from goldenstore.modules.replaying.module_map import ModuleMap


@dataclass(eq=False)
class RecordedCall:
    """One case, with its place in the tree of its step."""

    bundle: Bundle
    position: int
    case: Case
    stored_blobs: Sequence[Blob]
    """Each of these is read from the bundle when it is asked for, and is not kept."""
    stored: ModuleCall
    port_path: str
    merged_at: int | None
    """Its position among the modules that the port has merged into one, if it has."""
    children: list["RecordedCall"] = field(default_factory=list)
    backward: "RecordedCall | None" = None
    was_called: bool = False

    @functools.cached_property
    def blobs(self) -> list[Blob]:
        """All of the case's blobs, which stay in memory until `release`."""
        return list(self.stored_blobs)

    def tensor(self, stored: Stored) -> Tensor:
        return load(stored, self.blobs)

    def descendants(self) -> Iterator["RecordedCall"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def release(self) -> None:
        vars(self).pop("blobs", None)


class RecordedRun:
    def __init__(self, bundle: Bundle, module_map: ModuleMap) -> None:
        self._bundle, self._map = bundle, module_map
        self._positions: dict[int, list[int]] = defaultdict(list)
        self.waiting: dict[str, list[RecordedCall]] = defaultdict(list)
        """By the port's path, the outermost calls that the port has yet to make."""
        paths = set()
        for position in range(len(bundle)):
            call = self.read(position)
            paths.add(call.stored.path)
            self._positions[call.stored.step].append(position)
            if call.stored.caller is None and not call.stored.is_backward:
                self.waiting[call.port_path].append(call)
        if bundle.manifest.command != "capture":
            raise BundleError(
                f"{bundle.name} may lack some of its program's calls; replay the bundle that capture wrote"
            )
        module_map.require_used(paths)

    def read(self, position: int) -> RecordedCall:
        case, blobs = self._bundle.read(position)
        if case.module is None:
            raise BundleError(
                f"{self._bundle.name} holds operator calls, which need no program. Replay it without `-- SCRIPT.py`, "
                "or record with `golden capture --modules`."
            )
        return RecordedCall(self._bundle, position, case, blobs, case.module, *self._map.in_port(case.module.path))

    def begin(self, outermost: RecordedCall) -> RecordedCall:
        """Takes an outermost call off the waiting list, and returns it with all the calls inside it."""
        self.waiting[outermost.port_path].remove(outermost)
        calls = [self.read(position) for position in self._positions[outermost.stored.step]]
        forward = {call.stored.key: call for call in calls if not call.stored.is_backward}
        for call in calls:
            related = forward.get(call.stored.key if call.stored.is_backward else call.stored.caller or "")
            if related is not None and call.stored.is_backward:
                related.backward = call
            elif related is not None and related.position > call.position:  # A caller ends after its children.
                related.children.append(call)
        return forward[outermost.stored.key]
