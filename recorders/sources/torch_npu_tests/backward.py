"""Follows gradients from `backward` to where a test reads them: `.grad`, a hook or `torch.autograd.grad`."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from goldenstore.execution.executor import describe_error
from goldenstore.model.case import GRADIENT_OP
from goldenstore.recorders.sources.torch_npu_tests.graph import Given, Made, Node, Use, history
from goldenstore.recorders.sources.torch_npu_tests.ledger import Memory
from goldenstore.recorders.sources.torch_npu_tests.protocols import Tracing
from goldenstore.recorders.sources.torch_npu_tests.values import Unknown, is_out_of_memory


@dataclass(eq=False)
class _Pass:
    """One backward pass: its outputs, their upstream gradients, and the tensors that it reaches."""

    outputs: list[Use]
    upstream: list[Use | None]
    reached: set[Given | Made]
    unknown: str
    refused: bool = False


class Backward:
    """Runs the tracer's autograd calls on the CPU, and adds a gradient step for each gradient that the test reads."""

    def __init__(self, tracer: Tracing) -> None:
        self._tracer = tracer
        self._ledger = tracer.ledger
        self._passes: deque[_Pass] = deque(maxlen=2)
        self._hooks = WeakIdKeyDictionary()
        self._read = WeakIdKeyDictionary()

    def handle(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if func.__name__ == "register_hook":
            return self._register(*args, **kwargs)
        asks = func.__name__ == "grad"
        given = args[1 + asks : 2 + asks] or [kwargs.get(key) for key in ("gradient", "grad_tensors", "grad_outputs")]
        outputs = _listed(args[0])
        upstream = _listed(next((one for one in given if one is not None), [None] * len(outputs)))
        uses = [self._use(output) for output in outputs]
        nodes = history(uses)
        one = _Pass(
            uses,
            [None if gradient is None else self._use(gradient) for gradient in upstream],
            {use.source for use in uses} | {use.source for node in nodes for use in node.uses()},
            next((x.reason for x in (*outputs, *upstream) if isinstance(x, Unknown)), ""),
        )
        self._passes.append(one)
        gradients = None
        try:
            gradients = None if one.unknown else func(*args, **kwargs)
        except RuntimeError as error:
            if self._tracer.listener.expects_error or is_out_of_memory(error):
                raise
            one.unknown, one.refused = f"on the CPU the backward pass raises {describe_error(error)[:200]}", True
        if asks:
            inputs = _listed(args[1] if len(args) > 1 else kwargs["inputs"])
            pairs = zip(inputs, gradients or [None] * len(inputs), strict=True)
            return tuple(self.gradient_of(x, None if gradient is None else gradient.clone()) for x, gradient in pairs)
        for tensor, hook in list(self._hooks.items()) if one.unknown else []:
            if self._ledger.source(tensor) in one.reached:
                hook(None, tensor)
        return None

    def gradient_of(self, tensor: Tensor, gradient: Tensor | None) -> Any:
        """Ties a gradient that the CPU has computed, or could not, to the step that asks the device for it."""
        source = self._ledger.source(tensor)
        one = next((one for one in reversed(self._passes) if source in one.reached), None)
        if source is None or one is None or not tensor.requires_grad:
            return gradient
        node = Node(GRADIENT_OP, (one.outputs, [Use(source)], one.upstream), settings=dict(self._tracer.settings))
        if one.unknown:
            node.unknown, node.refused = one.unknown, one.refused
            return Unknown(Use(Made(node, 0)), one.unknown, self._tracer)
        if gradient is not None and gradient.layout == torch.strided and self._read.get(gradient) is not one:
            self._read[gradient] = one
            self._ledger.follow(gradient, Memory(computed=True, recorded=True))
            self._ledger.bind(gradient, Made(node, 0))
        return gradient

    def _register(self, tensor: Tensor, hook: Any) -> Any:
        reference = torch.utils.weak.WeakIdRef(tensor)

        def followed(gradient: Tensor | None, owner: Tensor | None = None) -> Any:
            owner = reference() if owner is None else owner
            # Autograd may hand the same tensor to several hooks.
            copy = None if gradient is None else gradient.clone()
            tied = copy if owner is None else self.gradient_of(owner, copy)
            with self._tracer:
                return hook(tied)

        self._hooks[tensor] = followed
        return tensor.register_hook(followed)

    def _use(self, value: Tensor | Unknown) -> Use:
        return value.use if isinstance(value, Unknown) else self._ledger.use(value, self._ledger.on_device(value))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]
