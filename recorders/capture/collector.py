"""Decides which observed calls become cases, and saves them in the spool.

Calls have the same signature if they differ only in their tensors' values. The first few of each signature are kept,
or the largest, until the limit on bytes is reached. Every other call is counted.
"""

import contextlib
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace
from torch.utils._python_dispatch import _disable_current_modes

from goldenstore.errors import Unsupported
from goldenstore.execution.executor import describe_error
from goldenstore.execution.trees import leaves
from goldenstore.files.sizes import format_size
from goldenstore.model.run_order import CHANGED_NOTE, UNSEEN_NOTE, place_notes
from goldenstore.recorders.capture.choice import Choice, Place
from goldenstore.recorders.capture.outputs import copy_returned
from goldenstore.recorders.capture.programs import call_program
from goldenstore.recorders.capture.provenance import Origins, Provenance, digest_of
from goldenstore.recorders.capture.relevance import only_allocates, ran_kernel, reads_only_layout, writes_first
from goldenstore.recorders.capture.signatures import largest_magnitude, signature_of
from goldenstore.recorders.capture.snapshot import require_plain
from goldenstore.recorders.capture.spool import Entry, SavedCall, Spool
from goldenstore.recorders.drafting.operator_names import short_name

_MOST_VARIANTS = 16
"""How many signatures to keep that differ only in a float argument. An optimiser makes a new one at every step."""
_CASE_OVERHEAD = 1024
"""The bytes that each case counts towards the limit besides its tensors."""

_NOT_CHOSEN = "not in the chosen modules, operators or steps"
_REPEATED = "like a call that is kept; --per-module, --max-calls and --outputs keep more"
_LIKE_SKIPPED = "like a call that is listed as skipped"


class ObservedCall(NamedTuple):
    """An operator call that the program is about to make. `backward` is true if autograd makes it."""

    op: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    backward: bool = False


class _Kept(NamedTuple):
    """A call that is in the spool."""

    magnitude: float
    number: int
    nbytes: int


@dataclass
class _Wanted:
    """A call that is to be kept, as it was before it ran."""

    signature: Hashable
    saved: SavedCall | str = ""
    """The case with its data, or why it is skipped."""
    magnitude: float = 0.0
    displaces: _Kept | None = None
    origins: Origins | None = None


class Collector:
    """Saves those of the calls that it is shown which `choice` asks for. The cases' ids start with `name`.

    With `follows_forks`, a forked child goes on to save its own calls in a spool of its own.
    """

    def __init__(self, spool: Spool, name: str, choice: Choice, follows_forks: bool = False) -> None:
        self._spool, self._name, self._choice = spool, name, choice
        self.follows_forks = follows_forks
        self._lock = threading.RLock()  # Each device has its own thread for the backward pass.
        self._saw_device = False
        with _unobserved():
            self._provenance = Provenance() if choice.outputs else None
        self._start_again()

    def _start_again(self) -> None:
        self._kept: dict[Hashable, list[_Kept]] = {}
        self._skipped: set[Hashable] = set()
        self._idle: set[Hashable] = set()
        self._variants: Counter[Hashable] = Counter()
        self._ids: dict[str, int] = defaultdict(int)
        self._left_out: Counter[str] = Counter()
        self._bytes = self._calls = 0

    def move_to_child(self) -> None:
        """Begins afresh in a process that has just been forked."""
        self._lock, self._spool = threading.RLock(), self._spool.for_this_child()
        self._spool.prepare()
        self._start_again()

    def observe(self, call: ObservedCall, place: Place, run: Callable[[], Any]) -> Any:
        """Makes a call by means of `run`, and saves it if it is wanted.

        The program sees only what `run` returns or raises. A failure to save the call never reaches it.
        """
        inputs = list({id(x): x for x in tensors_in([call.args, call.kwargs])}.values())
        with self._lock, _unobserved():
            is_visible = self._is_visible(inputs)
            wanted = self._consider(call, place, inputs) if is_visible else _NOT_CHOSEN
        result = run()
        with self._lock, _unobserved(), contextlib.suppress(OSError):  # A full disk must not stop the program.
            results = tensors_in(result)
            counts = is_visible and self._counts(call, inputs, results)
            is_stored = False
            if counts and isinstance(wanted, str):
                self._calls += 1
                self._leave_out(wanted)
            elif counts and isinstance(wanted, _Wanted):
                self._calls += 1
                is_stored = self._keep(call, wanted, place, inputs, result)
            elif isinstance(wanted, _Wanted):
                self._idle.add(wanted.signature)
            if self._provenance and not is_stored:
                self._provenance.accept_new(inputs, results)
                if counts or writes_first(call.op):
                    self._provenance.forget(inputs)
        return result

    def passed_by(self, op: str | None, given: Any, result: Any, is_collective: bool = False) -> None:
        """Is told of a call that can be no case, such as a view, with its arguments and its result."""
        if self._provenance and not (op and only_allocates(op)):
            with self._lock, _unobserved():
                self._provenance.accept_new(tensors_in(given), tensors_in(result))
                if is_collective:
                    self._provenance.disown(tensors_in(given))

    def _is_visible(self, inputs: list[torch.Tensor]) -> bool:
        if any(x.is_meta for x in inputs) or (inputs and self._saw_device and all(x.is_cpu for x in inputs)):
            return False
        return not any(map(_is_building_graph, {x.device.type for x in inputs} - {"cpu"}))

    def _consider(self, call: ObservedCall, place: Place, inputs: list[torch.Tensor]) -> _Wanted | str:
        """Copies the inputs of a call that is wanted, before it can change them. For any other, says why it is not."""
        choice = self._choice
        if not choice.selects(call.op, place):
            return _NOT_CHOSEN
        layouts, floats = signature_of(call.args, call.kwargs)
        family = (call.op, call.backward, place.label if choice.per_module else "", layouts)
        wanted = _Wanted((family, floats))
        if wanted.signature in self._skipped or wanted.signature in self._idle:
            return _LIKE_SKIPPED if wanted.signature in self._skipped else _REPEATED
        if wanted.signature not in self._kept:
            if self._variants[family] >= max(_MOST_VARIANTS, choice.calls_of_each):
                return _REPEATED
            self._variants[family] += 1
            self._kept[wanted.signature] = []
        rivals = self._kept[wanted.signature]
        if len(rivals) >= choice.calls_of_each:
            if not choice.largest:
                return _REPEATED
            wanted.displaces = min(rivals)
        try:
            require_plain(inputs)
            wanted.magnitude = largest_magnitude(inputs) if choice.largest else 0.0
            if wanted.displaces and wanted.magnitude <= wanted.displaces.magnitude:
                return _REPEATED
            self._require_room(_size(inputs), wanted)
            wanted.saved = SavedCall(*call_program(call.op, call.args, call.kwargs, inputs))
            wanted.origins = self._provenance.origins(inputs) if self._provenance else None
        except Unsupported as lack:
            wanted.saved = str(lack)
        except Exception as error:  # Whatever goes wrong here, the program goes on.
            wanted.saved = f"the inputs could not be copied: {describe_error(error)}"
        return wanted

    def _counts(self, call: ObservedCall, inputs: list[torch.Tensor], results: list[torch.Tensor]) -> bool:
        """Whether a finished call ran a kernel of interest."""
        devices = {x.device.type for x in (*inputs, *results)}
        if "meta" in devices or (self._saw_device and devices <= {"cpu"}):
            return False
        with contextlib.suppress(RuntimeError):  # Some tensors have no storage to compare.
            if not ran_kernel(call.op, call.kwargs, inputs, results):
                return False
        if devices - {"cpu"} and not self._saw_device:
            # This is the first call on a device. The CPU calls so far only prepared the program's data, so they are
            # dropped, and from now on only device calls are kept.
            self._saw_device = True
            self._spool.clear()
            self._start_again()
        return True

    def _keep(self, call: ObservedCall, wanted: _Wanted, place: Place, inputs: list[torch.Tensor], result: Any) -> bool:
        """Adds a finished call to the spool. Returns False if it could only be listed as skipped."""
        entry = Entry(self._next_id(call, place), call.op, self._calls - 1, rank=_rank())
        size = _size(inputs) + _size(tensors_in(result)) + _CASE_OVERHEAD
        try:
            if isinstance(wanted.saved, str):
                raise Unsupported(wanted.saved)
            self._require_room(size, wanted)
            saved, case = wanted.saved, wanted.saved.case
            case.id, case.tags = entry.id, ("backward",) if call.backward else ()
            case.notes = {"module": place.label} if place.label else {}
            case.notes |= place_notes(place.path, place.step, entry.number)
            if wanted.origins:
                saved = self._with_outputs(call, saved, wanted.origins, inputs, result)
            self._spool.add(replace(entry, nbytes=size, replaces=wanted.displaces and wanted.displaces.number), saved)
        except Unsupported as lack:
            entry.skipped = str(lack)
        except OSError as error:
            entry.skipped = f"the inputs could not be written: {error.strerror}"
        except RuntimeError as error:  # A device reports a failed kernel when its output is read.
            entry.skipped = f"the outputs could not be copied: {describe_error(error)}"
        if entry.skipped:
            self._skipped.add(wanted.signature)
            self._spool.add(entry)
            return False
        rivals = self._kept.setdefault(wanted.signature, [])
        rivals.append(_Kept(wanted.magnitude, entry.number, size))
        self._bytes += size
        if wanted.displaces in rivals:
            rivals.remove(wanted.displaces)
            self._bytes -= wanted.displaces.nbytes
            self._leave_out(_REPEATED)
        return True

    def _with_outputs(
        self, call: ObservedCall, saved: SavedCall, origins: Origins, inputs: list[torch.Tensor], result: Any
    ) -> SavedCall:
        """Adds what the device returned to a saved call, and notes on any input whose origin is in doubt."""
        assert self._provenance
        results = tensors_in(result)
        # An input without a hash is taken to be written to only if the call returns it.
        written = {
            number: x
            for number, (x, before) in enumerate(zip(inputs, origins.digests, strict=True))
            if digest_of(x) != before or (before is None and any(x is one for one in results))
        }
        # What a call merely overwrites, or takes the shape of, may hold anything.
        unread = {number for number, x in enumerate(inputs) if number in written or any(x is one for one in results)}
        if not reads_only_layout(call.op):
            if changed := [f"input.{n} changed after {producer} made it" for n, producer in origins.changed.items()]:
                saved.case.notes[CHANGED_NOTE] = "; ".join(changed)
            # Autograd hands on tensors that it saved or summed out of our sight, so those are not worth a mention.
            if not call.backward and (unseen := sorted(origins.unseen - unread)):
                saved.case.notes[UNSEEN_NOTE] = ", ".join(f"input.{number}" for number in unseen)
            # Each oddity is reported once, at the first call that reads the tensor.
            self._provenance.forget(inputs[number] for number in (*origins.changed, *origins.unseen))
        self._provenance.remember([*written.values(), *results], saved.case.id)
        devices = {x.device.type for x in (*inputs, *results)}
        return saved._replace(returned=copy_returned(call.op, result, written, devices))

    def _leave_out(self, reason: str) -> None:
        self._left_out[reason] += 1
        self._spool.set_left_out(self._left_out)

    def _next_id(self, call: ObservedCall, place: Place) -> str:
        stem = "/".join(filter(None, (self._name, place.label, "backward" * call.backward, short_name(call.op))))
        self._ids[stem] += 1
        return f"{stem}-{self._ids[stem] - 1}"

    def _require_room(self, size: int, wanted: _Wanted) -> None:
        freed = wanted.displaces.nbytes if wanted.displaces else 0
        if self._bytes - freed + size > self._choice.max_bytes:
            raise Unsupported(f"over --max-bytes ({format_size(self._choice.max_bytes)})")


def _rank() -> int | None:
    """This process's rank, if it is one of a distributed job."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    return int(os.environ["RANK"]) if os.environ.get("RANK", "").isdecimal() else None


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


@contextlib.contextmanager
def _unobserved() -> Iterator[None]:
    """Turns off torch's function and dispatch modes while we copy tensors.

    The program's own modes may count, cache or redirect operators, so they must not see ours.
    """
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def _is_building_graph(device: str) -> bool:
    """Returns whether a device graph is being captured, which a copy to the host would break."""
    is_capturing = getattr(getattr(torch, device, None), "is_current_stream_capturing", None)
    return bool(is_capturing and is_capturing())


def _size(tensors: Sequence[torch.Tensor]) -> int:
    return sum(x.numel() * x.element_size() for x in {id(x): x for x in tensors}.values())
