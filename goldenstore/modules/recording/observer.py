"""Notes every module call inside one outermost call, without changing what the program computes."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from goldenstore.errors import UsageError
from goldenstore.execution.tensors import same_bits
from goldenstore.model.module_call import Weight, call_key
from goldenstore.modules.boundary import AFTER, inputs_of, named_arguments, outputs_of, tensors_in
from goldenstore.modules.interception import Arguments, Choosing, Paths, handled_by, run
from goldenstore.modules.recording.snapshot import Freezer, Snapshot, copied
from goldenstore.modules.recording.spill import Spill


@dataclass(eq=False)
class Call:
    """One call of a module. Its tensors are frozen copies."""

    module: Module
    path: str
    step: int
    number: int
    caller: str | None
    before: Snapshot
    inputs: dict[str, Tensor] = field(default_factory=dict)
    outputs: dict[str, Tensor] = field(default_factory=dict)
    result: Any = None
    """What the module returned, which stands in for it when its caller is run again."""
    children: list["Call"] = field(default_factory=list)
    choices: list[Tensor] = field(default_factory=list)
    computed_state: set[int] = field(default_factory=set)
    """The ids of the snapshot's tensors that earlier calls left behind, as in a cache. A port has its own, which differ
    from these by honest rounding."""
    is_random: bool = False
    """Whether it, or a call inside it, drew random numbers."""
    differentiable: list[str] = field(default_factory=list)
    """The inputs that require a gradient."""
    upstream: dict[str, Tensor] = field(default_factory=dict)
    """The gradient of each output, once a backward pass has reached it."""
    weights: list[Weight] = field(default_factory=list)

    @property
    def key(self) -> str:
        return call_key(self.path, self.number)

    @property
    def has_choices(self) -> bool:
        """Whether it, or a call inside it, chose experts."""
        return any(call.choices for call in self.in_order())

    def in_order(self, backward: bool = False) -> Iterator["Call"]:
        """This call and those inside it, in the order in which they end."""
        for child in reversed(self.children) if backward else self.children:
            yield from child.in_order(backward)
        yield self


class Observer:
    """`on_gradient` is told of the outermost call whenever a backward pass reaches a call inside it."""

    def __init__(self, paths: Paths, spill: Spill, on_gradient: Callable[[Call], None]) -> None:
        self._paths, self._spill, self._on_gradient = paths, spill, on_gradient
        self._freeze = Freezer(spill)
        self._constants: dict[int, Tensor] = {}
        self._running: list[Call] = []
        self._counts: Counter[str] = Counter()
        self._step = 0

    def note_constants(self, model: Module) -> None:
        """Takes what a model holds before its first call, such as tables and statistics, to be the same in a port."""
        self._constants |= {id(x): x for x in Snapshot(model, ((), {}), self._freeze).tensors}

    def observe(self, module: Module, arguments: Arguments, step: int) -> tuple[Any, Call]:
        """Runs an outermost call, and returns its result with the notes on it."""
        self._running, self._counts, self._step = [], Counter(), step
        with handled_by(self._inner), Choosing(self._note_choice):
            return self._observed(module, arguments, self._paths.of(module) or "")

    def _inner(self, module: Module, arguments: Arguments) -> Any:
        path = self._paths.of(module)
        if path is None or path == self._running[-1].path:
            return run(module, arguments)
        result, call = self._observed(module, arguments, path)
        self._running[-1].children.append(call)
        return result

    def _note_choice(self, keys: Tensor, axis: int, indices: Tensor) -> None:
        self._running[-1].choices.append(self._freeze(indices))

    def _observed(self, module: Module, arguments: Arguments, path: str) -> tuple[Any, Call]:
        given = inputs_of(module, arguments)
        if elsewhere := next((x.device for x in given.values() if not x.is_cpu), None):
            raise UsageError(
                f"modules are recorded on the CPU, but this model runs on {elsewhere}; leave it on the CPU"
            )
        caller = self._running[-1].key if self._running else None
        call = Call(module, path, self._step, self._counts[path], caller, Snapshot(module, arguments, self._freeze))
        self._counts[path] += 1
        frozen = {name: self._freeze(x) for name, x in given.items()}
        containers = {
            name: (x, list(tensors_in(x, name)))
            for name, x in named_arguments(module, arguments).items()
            if not isinstance(x, Tensor)
        }
        differentiable = {name for name, x in given.items() if x.requires_grad}
        self._running.append(call)
        root = self._running[0]
        try:
            result = run(module, arguments)
        finally:
            self._running.pop()

        # A list or dict whose tensors the module changes is a cache. A port keeps its own, so it is not an input.
        for name, (container, names) in containers.items():
            now = tensors_in(container, name)
            if list(now) != names or not all(same_bits(now[x], frozen[x]) for x in names):
                frozen = {label: x for label, x in frozen.items() if label not in names}
        returned = outputs_of(result, arguments)
        call.inputs, call.differentiable = frozen, [name for name in frozen if name in differentiable]
        call.outputs = {name: self._freeze(x) for name, x in returned.items()}
        written = (name for name, x in frozen.items() if not same_bits(given[name], x))
        call.outputs |= {name + AFTER: self._freeze(given[name]) for name in written}
        call.result = copied(result, self._freeze, {})
        call.is_random = not torch.equal(torch.get_rng_state(), call.before.random_state)
        state = (x for x in call.before.tensors if x.is_floating_point() and id(x) not in self._constants)
        call.computed_state = set(map(id, state)) - set(map(id, frozen.values()))
        # These hooks are all that keeps the notes, so they are freed with the graph if no backward pass comes.
        for name, output in returned.items():
            if output.grad_fn is not None:
                output.register_hook(functools.partial(self._note_gradient, root, call, name))
        self._spill.release()
        return result, call

    def _note_gradient(self, root: Call, call: Call, name: str, gradient: Tensor | None) -> None:
        if gradient is not None:
            call.upstream[name] = self._spill.copy(gradient.to_dense())
            self._spill.release()
            self._on_gradient(root)
