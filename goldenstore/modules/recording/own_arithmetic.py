"""Calibrates what a module computes itself, with each child replaced by what that child returned.

The module's inputs and its children's outputs are then exact, and what it hands to its children and returns is only a
few operators away from them. So the budget of a whole model's root is as sharp, and as cheap, as that of a leaf.
"""

import contextlib
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._python_dispatch import _disable_current_modes

from goldenstore.errors import Unsupported, UsageError
from goldenstore.execution.tensors import dtype_name, same_bits, store
from goldenstore.model.arguments import Output
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Exact, Value
from goldenstore.modules.boundary import AFTER, handed_name, inputs_of, outputs_of, with_inputs, with_outputs
from goldenstore.modules.interception import Arguments, Choosing, Paths, handled_by, run
from goldenstore.modules.recording.observer import Call
from goldenstore.modules.recording.snapshot import copied
from goldenstore.modules.recording.spill import Spill
from goldenstore.recorders.calibration import calibrate
from goldenstore.recorders.calibration.call import Operator, signature, tensors_in
from goldenstore.recorders.calibration.refusal import REFUSALS, Refused
from goldenstore.recorders.calibration.tracing.mode import Mode
from goldenstore.recorders.calibration.tracing.shadows import Untraceable, key

_NEARLY_ONE = 1 + 2.0**-20


class NotCalibrated(Exception):
    """The module's own arithmetic cannot be told from its children's, or cannot be analysed."""


def products_of(call: Call) -> dict[str, Tensor]:
    """What a call is judged for: the inputs that it gave its children, and its outputs."""
    handed = {handed_name(child.key, name): x for child in call.children for name, x in child.inputs.items()}
    return handed | call.outputs


def own_values(call: Call, paths: Paths, spill: Spill, blobs: list[Blob]) -> list[Value]:
    """An expectation for each of the call's products. Raises `NotCalibrated`."""
    recorded, computation = products_of(call), _OwnArithmetic(call, paths, spill)
    sources = [*call.inputs.values(), *(x for child in call.children for x in child.outputs.values())]
    passed_on = {id(x) for x in sources if call.children}
    computation.judged = [name for name, x in recorded.items() if id(x) not in passed_on]
    try:
        computation.rehearse(recorded)
        if call.children and not torch.equal(torch.get_rng_state(), call.before.random_state):
            raise NotCalibrated("it draws random numbers")
        own = [recorded[name].clone() for name in computation.judged]
        fits = dict(zip(computation.judged, calibrate(computation, own, blobs) if own else [], strict=True))
    except (*REFUSALS, Refused, Untraceable, Unsupported, UsageError) as error:
        raise NotCalibrated(f"its analysis raised {type(error).__name__}: {error}") from error
    return [
        Value(name, Output(0, leaf), dtype_name(x.dtype), fits[name].expected, fits[name].rule, facts=fits[name].facts)
        if name in fits
        else Value(name, Output(0, leaf), dtype_name(x.dtype), store(x, blobs), Exact())
        for leaf, (name, x) in enumerate(recorded.items())
    ]


class _OwnArithmetic:
    """A `Computation` from a call's inputs and its children's outputs to its products."""

    sliceable = False

    def __init__(self, call: Call, paths: Paths, spill: Spill) -> None:
        self._call, self._paths, self._spill = call, paths, spill
        self.ops: tuple[str, ...] = (type(call.module).__name__,)
        self.judged: list[str] = []
        self._state_read: Collection[int] = ()
        self._state: list[tuple[Tensor, Tensor]] = []

    def inputs(self) -> list[Tensor]:
        found = [x.clone() for x in self._call.inputs.values()]
        for child in self._call.children:  # A model's root has the outputs of all its layers, so they stay on disk.
            found += map(self._spill.copy, child.outputs.values())
            self._spill.release()
        return found

    def __call__(self, inputs: list[Tensor], /) -> list[Tensor]:
        products: dict[str, Tensor] = {}

        def keep(name: str, product: Tensor) -> None:
            if name in self.judged:
                products[name] = product.clone()

        self._run(inputs, keep)
        return [products[name] for name in self.judged]

    def rehearse(self, recorded: dict[str, Tensor]) -> None:
        """Runs once without any analysis, and finds which of a cache's many tensors this module reads.

        Raises `NotCalibrated` unless that run gives the `recorded` products again.
        """
        torch.set_rng_state(self._call.before.random_state)
        inputs, reads, repeated = self.inputs(), _Reads(), set()

        def compare(name: str, product: Tensor) -> None:
            with _disable_current_modes():
                if name in recorded and same_bits(product, recorded[name]):
                    repeated.add(name)

        with reads if self._call.computed_state else contextlib.nullcontext():
            self._run(inputs, compare)
        if repeated != recorded.keys():
            raise NotCalibrated("it gives other results when it is run again")
        read = {id(frozen) for frozen, fresh in self._state if key(fresh) in reads.storages}
        self._state_read = read & self._call.computed_state

    def _run(self, inputs: list[Tensor], on_product: Callable[[str, Tensor], None]) -> None:
        """Shows each product to `on_product` as soon as it is made, since the module may go on to change it."""
        call, remaining = self._call, iter(inputs)
        children, choices = iter(call.children), iter(call.choices)

        def stand_in(module: Module, arguments: Arguments) -> Any:
            if self._paths.of(module) in (None, call.path):
                return run(module, arguments)
            child = next(children, None)
            if child is None or child.module is not module:
                raise RuntimeError("it calls other modules when it is run again")
            handed, outputs = inputs_of(module, arguments), {name: next(remaining) for name in child.outputs}
            for name in child.inputs:
                on_product(handed_name(child.key, name), handed[name].detach())
                if name + AFTER in outputs:
                    handed[name].data.copy_(outputs[name + AFTER])
            with _disable_current_modes():
                result = copied(child.result, Tensor.clone, {})
            self._spill.release()
            return with_outputs(result, outputs)

        # A leaf's ties are left to calibration. A parent's decide which children it calls, so they are followed.
        follows = Choosing(lambda *_: next(choices, None)) if call.children and call.choices else None
        with call.before.restored(descendants=False) as (arguments, self._state), handled_by(stand_in):
            for frozen, fresh in self._state:
                if id(frozen) in self._state_read:
                    fresh.mul_(_NEARLY_ONE).div_(_NEARLY_ONE)  # The analysis now takes it to have been rounded twice.
            given = {name: next(remaining) for name in call.inputs}
            arguments = with_inputs(call.module, arguments, given)
            with follows or contextlib.nullcontext():
                result = run(call.module, arguments)
        returned = outputs_of(result, arguments) | {name + AFTER: x for name, x in given.items()}
        for name, output in returned.items():
            on_product(name, output.detach())


class _Reads(Mode):
    """Collects the storages that operators read."""

    def __init__(self) -> None:
        super().__init__()
        self.storages: set[object] = set()

    def dispatch(self, operator: Operator, args: Any, kwargs: dict[str, Any], given: dict[str, Any]) -> Any:
        if not signature(operator).is_view:
            self.storages.update(map(key, tensors_in(given)))
        return operator(*args, **kwargs)
