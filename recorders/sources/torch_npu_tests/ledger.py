"""Tracks which CPU tensors stand for device tensors, and where the values of each came from."""

import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.weak import WeakIdKeyDictionary

from goldenstore.recorders.sources.torch_npu_tests.graph import Given, Made, Node, Use

_LARGE = 1 << 20


class Suspect(NamedTuple):
    """A call that the CPU could not make, and that may have written to its arguments."""

    node: Node
    result: "weakref.ref[Any]"
    by_name: bool

    @property
    def likely(self) -> bool:
        """Whether it probably wrote to them: its name says so, or the test threw its result away."""
        return self.by_name or self.result() is None


@dataclass(eq=False)
class Memory:
    """What is known of one tensor storage. A host storage is tracked only while it holds a copy of device data."""

    host: bool = False
    format: int | None = None
    computed: bool = False
    """Its values depend on an operator under test, and not only on calls such as `randn` that prepare inputs."""
    recorded: bool = False
    """Any recorded call made it or wrote to it, even one that only prepares an input."""
    written_by: Node | None = None
    suspect: Suspect | None = None
    initial: torch.UntypedStorage | None = None
    epoch: int = 0
    """How many times its history has been dropped."""

    def drop_history(self) -> None:
        """Forgets the calls that made this storage, so that later steps take its present values as an input."""
        self.computed = self.recorded = False
        self.written_by = self.initial = self.suspect = None
        self.epoch += 1


class _Binding(NamedTuple):
    memory: Memory
    epoch: int
    source: Given | Made
    is_variable: bool


class Ledger:
    """Maps live tensors to their `Memory` and to their origin in the graph, without keeping them alive."""

    def __init__(self) -> None:
        self._memories: dict[int, tuple[StorageWeakRef, Memory]] = {}
        self._bindings = WeakIdKeyDictionary()
        self._sweep_at = 64

    def memory(self, tensor: torch.Tensor) -> Memory | None:
        if tensor.layout != torch.strided:
            return None
        entry = self._memories.get(tensor.untyped_storage()._cdata)
        return entry[1] if entry else None

    def on_device(self, tensor: torch.Tensor) -> bool:
        memory = self.memory(tensor)
        return memory is not None and not memory.host

    def follow(self, tensor: torch.Tensor, memory: Memory) -> Memory:
        """Starts to track the tensor's storage."""
        storage = tensor.untyped_storage()
        if len(self._memories) > self._sweep_at or storage.nbytes() > _LARGE:
            self._memories = {key: entry for key, entry in self._memories.items() if not entry[0].expired()}
            self._sweep_at = 2 * len(self._memories) + 64
        # The weak reference keeps the key from being given to another storage.
        self._memories[storage._cdata] = (StorageWeakRef(storage), memory)
        return memory

    def forget(self, tensor: torch.Tensor) -> None:
        self._memories.pop(tensor.untyped_storage()._cdata, None)

    def bind(self, tensor: torch.Tensor, source: Given | Made) -> None:
        if memory := self.memory(tensor):
            self._bindings[tensor] = _Binding(memory, memory.epoch, source, _is_variable(tensor))

    def source(self, tensor: torch.Tensor) -> Given | Made | None:
        """The tensor's origin in the graph.

        None if it has since been given other data or made to require a gradient.
        """
        binding: _Binding | None = self._bindings.get(tensor)
        if binding is None or binding.memory is not self.memory(tensor) or binding.epoch != binding.memory.epoch:
            return None
        return None if _is_variable(tensor) and not binding.is_variable else binding.source

    def use(self, tensor: torch.Tensor, operand: bool = False) -> Use:
        """Refers to the tensor's present value.

        `operand` is true when the tensor is an operator's argument, and false when it is only copied or compared.
        """
        memory = self.memory(tensor)
        if memory is None or (operand and memory.host):
            return Use(Given(tensor.detach().clone(), host=True))
        suspect = memory.suspect
        if operand and suspect and suspect.likely:
            memory.written_by, memory.suspect = suspect.node, None
            memory.computed = memory.recorded = True
        # How an input was drawn and cast is not under test, and random draws could not be repeated.
        if operand and memory.recorded and not memory.computed:
            memory.drop_history()
        source = self.source(tensor)
        if source is None:
            if memory.recorded and memory.initial is None:
                memory.drop_history()
            if memory.initial is None:
                memory.initial = tensor.untyped_storage().clone()
            view = torch.empty(0, dtype=tensor.dtype)
            view.set_(memory.initial, tensor.storage_offset(), tensor.shape, tensor.stride())
            source = Given(view, memory.format, memory.host, tensor.requires_grad)
            self.bind(tensor, source)
        return Use(source, memory.suspect.node if memory.suspect and not operand else memory.written_by)


def _is_variable(tensor: torch.Tensor) -> bool:
    return tensor.requires_grad and tensor.is_leaf
