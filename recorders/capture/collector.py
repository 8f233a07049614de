"""Decides which observed calls become cases, and saves them in the spool.

Calls have the same signature if they differ only in their tensors' values. The first few of each signature are kept,
until the limit on bytes is reached.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace
from torch.utils._python_dispatch import _disable_current_modes

from goldenstore.errors import Unsupported
from goldenstore.execution.executor import describe_error
from goldenstore.execution.trees import leaves
from goldenstore.files.sizes import format_size
from goldenstore.model.case import Blob, Case
from goldenstore.recorders.capture.programs import call_program
from goldenstore.recorders.capture.relevance import ran_kernel
from goldenstore.recorders.capture.snapshot import require_plain
from goldenstore.recorders.capture.spool import Caps, Entry, Spool
from goldenstore.recorders.drafting.operator_names import short_name

_MOST_VARIANTS = 16
"""How many signatures to keep that differ only in a float argument. An optimiser makes a new one at every step."""
_CASE_OVERHEAD = 1024
"""The bytes that each case counts towards the limit besides its tensors."""


class ObservedCall(NamedTuple):
    """An operator call that the program is about to make. `backward` is true if autograd makes it."""

    op: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    backward: bool = False


class Collector:
    """Saves the calls that it is shown, up to the limits in `caps`. The cases' ids start with `name`."""

    def __init__(self, spool: Spool, name: str, caps: Caps) -> None:
        self._spool, self._name, self._caps = spool, name, caps
        self._lock = threading.RLock()  # Each device has its own thread for the backward pass.
        self._saw_device = False
        self._start_again()

    def _start_again(self) -> None:
        self._wanted: dict[Hashable, int] = {}
        self._variants: Counter[Hashable] = Counter()
        self._ids: Counter[str] = Counter()
        self._bytes = self._entries = 0

    def observe(self, call: ObservedCall, module: str, run: Callable[[], Any]) -> Any:
        """Makes a call by means of `run`, and saves it if it is wanted. `module` is the path of the calling module.

        The program sees only what `run` returns or raises. A failure to save the call never reaches it.
        """
        inputs = tensors_in([call.args, call.kwargs])
        with self._lock, _unobserved():
            signature = self._signature(call, inputs)
            taken = None if signature is None else self._take(call, inputs)
        result = run()
        if signature is not None and taken is not None:
            with self._lock, _unobserved(), contextlib.suppress(OSError):  # A full disk must not stop the program.
                self._keep(call, signature, taken, module, inputs, tensors_in(result))
        return result

    def _signature(self, call: ObservedCall, inputs: list[torch.Tensor]) -> Hashable | None:
        """Returns the call's signature, or None if the call is not to be kept."""
        if any(x.is_meta for x in inputs) or (inputs and self._saw_device and all(x.is_cpu for x in inputs)):
            return None
        if any(map(_is_building_graph, {x.device.type for x in inputs} - {"cpu"})):
            return None
        floats: list[str] = []
        family = (call.op, call.backward, _shape_of([call.args, sorted(call.kwargs.items())], floats))
        signature = (family, *floats)
        if signature not in self._wanted:
            if self._variants[family] >= max(_MOST_VARIANTS, self._caps.max_calls):
                return None
            self._variants[family] += 1
            self._wanted[signature] = self._caps.max_calls
        return signature if self._wanted[signature] > 0 else None

    def _take(self, call: ObservedCall, inputs: list[torch.Tensor]) -> tuple[Case, list[Blob]] | str:
        """Copies the call's inputs before it can change them. Returns the case and its data, or why it is skipped."""
        try:
            require_plain(inputs)
            if self._bytes + _size(inputs) > self._caps.max_bytes:
                return self._over_cap()
            return call_program(call.op, call.args, call.kwargs, inputs)
        except Unsupported as lack:
            return str(lack)
        except Exception as error:  # Whatever goes wrong here, the program goes on.
            return f"the inputs could not be copied: {describe_error(error)}"

    def _keep(
        self,
        call: ObservedCall,
        signature: Hashable,
        taken: tuple[Case, list[Blob]] | str,
        module: str,
        inputs: list[torch.Tensor],
        results: list[torch.Tensor],
    ) -> None:
        """Adds a finished call to the spool, unless its results show that it ran no kernel of interest."""
        remaining, self._wanted[signature] = self._wanted.get(signature, 1) - 1, 0
        devices = {x.device.type for x in (*inputs, *results)}
        if "meta" in devices or (self._saw_device and devices <= {"cpu"}):
            return
        with contextlib.suppress(RuntimeError):  # Some tensors have no storage to compare.
            if not ran_kernel(call.op, call.kwargs, inputs, results):
                return
        if devices - {"cpu"} and not self._saw_device:
            # This is the first call on a device. The CPU calls so far only prepared the program's data, so they are
            # dropped, and from now on only device calls are kept.
            self._saw_device = True
            self._spool.clear()
            self._start_again()
            self._wanted[signature] = 0

        size = _size(inputs) + _size(results) + _CASE_OVERHEAD
        if not isinstance(taken, str) and self._bytes + size > self._caps.max_bytes:
            taken = self._over_cap()
        self._entries += 1
        entry = Entry(self._next_id(call, module), call.op, self._entries)
        if isinstance(taken, str):
            entry.skipped = taken
        else:
            taken[0].id, taken[0].notes = entry.id, {"module": module} if module else {}
            taken[0].tags = ("backward",) if call.backward else ()
            try:
                self._spool.add(replace(entry, nbytes=size), taken)
                self._bytes += size
                self._wanted[signature] = remaining
                return
            except OSError as error:
                entry.skipped = f"the inputs could not be written: {error.strerror}"
        self._spool.add(entry)

    def _next_id(self, call: ObservedCall, module: str) -> str:
        stem = "/".join(filter(None, (self._name, module, "backward" * call.backward, short_name(call.op))))
        self._ids[stem] += 1
        return f"{stem}-{self._ids[stem] - 1}"

    def _over_cap(self) -> str:
        return f"over --max-bytes ({format_size(self._caps.max_bytes)})"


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


def _shape_of(value: Any, floats: list[str]) -> Hashable:
    """Returns an argument's part of the signature. Float values are left out, and appended to `floats` instead."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.is_nested:
            return value.layout, value.dtype
        return tuple(map(str, value.shape)), tuple(map(str, value.stride())), value.dtype, value.device.type
    if isinstance(value, tuple | list):
        return tuple(_shape_of(item, floats) for item in value)
    if isinstance(value, slice):
        return slice, _shape_of((value.start, value.stop, value.step), floats)
    if isinstance(value, float | complex):
        floats.append(repr(value))
        return type(value).__name__
    plain = int | str | torch.dtype | torch.device | torch.memory_format | torch.layout
    return type(value).__name__, value if isinstance(value, plain) else None
