"""Turns the evidence on each call into results, so that one fault blames one module."""

from collections import defaultdict

import torch
from torch import Tensor
from torch.nn import Module

from goldenstore.execution.error_text import describe_error, format_traceback
from goldenstore.model.result import Result
from goldenstore.modules.interception import Paths, unwrapped
from goldenstore.modules.replaying.exchanging import Running
from goldenstore.modules.replaying.gradients import gradients_of
from goldenstore.modules.replaying.judging import ModuleJudge, blame_weights, excuse, result_of
from goldenstore.modules.replaying.module_map import ModuleMap, Scheme
from goldenstore.modules.replaying.quantised import relative_error
from goldenstore.modules.replaying.recorded import RecordedCall
from goldenstore.modules.replaying.weights import State, compare_weights, find_weight
from goldenstore.verdict.output_facts import non_finite_of

_NOT_CALLED = "the port does not call this module as the recording did, so its work is judged with its caller"


class Blamer:
    """Keeps the results of one run of a program. A module is excused for what follows from another's fault."""

    def __init__(self, judge: ModuleJudge, module_map: ModuleMap, paths: Paths, substitute: bool) -> None:
        self.results: dict[int, Result] = {}
        """By the position of the case in the bundle."""
        self._judge, self._map, self._paths, self._substitute = judge, module_map, paths, substitute
        self._weights: dict[str, dict[str, State]] = defaultdict(dict)
        self._blamed_error: Exception | None = None

    def note_error(self, call: RecordedCall, error: Exception) -> None:
        """Blames the first call that an exception leaves, which is the innermost."""
        if error is not self._blamed_error:
            self._blamed_error, result = error, result_of(call, "error", describe_error(error))
            result.traceback, self.results[call.position] = format_traceback(error), result

    def conclude(self, module: Module, running: Running, outputs: dict[str, Tensor]) -> None:
        """Gives results to a call that has returned, to its backward pass, and to the calls that it left out."""
        calls = [part.call for part in running.parts]
        for part in running.parts:
            call = part.call
            missing = [x for x in call.descendants() if not x.was_called]
            for absent in missing:
                self._note_absent(absent)
            part.is_as_recorded &= self._substitute and all(child.was_called for child in call.children)
            part.scheme = self._scheme(call, calls) if self._substitute else None
            result = result_of(call, "failed", part.misfit) if part.misfit else self._judge.forward(part)
            # Whatever was not substituted is part of this module's result, so its faults and its quantisation are too.
            unsubstituted = [x for x in call.children if not x.was_called] if self._substitute else call.children
            for inner in (x for child in unsubstituted for x in (child, *child.descendants())):
                if self._scheme(inner, [inner]) and not (self._substitute and inner.was_called):
                    excuse(result, f"{inner.port_path} is quantised, and rounding alone cannot explain that")
                elif self._substitute and not inner.was_called and self.results[inner.position].status == "failed":
                    excuse(result, f"a weight of {inner.port_path} is wrong")
            blame_weights(result, call, self._weight_states(call, calls))
            returned = [(x, part.products[x.name]) for x in call.stored.outputs if x.name in part.products]
            result.non_finite = non_finite_of(running.seen_inputs, [product.actual for _, product in returned])
            if not self._substitute and returned:
                crossing, product = returned[0]
                result.drift, result.honest_drift = (
                    relative_error(product.actual, product.recorded),
                    crossing.honest_drift,
                )
            self.results[call.position] = result
            if call.backward is not None and self._substitute:
                self.results[call.backward.position] = self._backward(module, running, call, call.backward, outputs)

    def _note_absent(self, call: RecordedCall) -> None:
        for absent in filter(None, (call, call.backward)):
            if absent.position not in self.results:
                result = self.results[absent.position] = result_of(absent, "skipped", _NOT_CALLED)
                result.requires_unmet = True
                if absent is call and not self._map.ignores(call.stored.path):
                    blame_weights(result, call, self._weight_states(call, [call]))

    def _weight_states(self, call: RecordedCall, merged: list[RecordedCall]) -> dict[str, State]:
        """A weight is compared when it is first met, since the recording ends where the weights change."""
        states = self._weights[call.stored.path]
        if any(weight.name not in states for weight in call.stored.weights):
            states |= compare_weights(call, self._paths.modules.get(call.port_path), merged)
        if self._map.scheme(call.stored.path) and any(weight.channels for weight in call.stored.weights):
            return states | {"weight": "int8"}
        return states

    def _scheme(self, call: RecordedCall, merged: list[RecordedCall]) -> Scheme | None:
        if "int8" not in self._weight_states(call, merged).values():
            return None
        return self._map.scheme(call.stored.path) or Scheme(8, 8)

    def _backward(
        self, module: Module, running: Running, call: RecordedCall, backward: RecordedCall, outputs: dict[str, Tensor]
    ) -> Result:
        if not torch.is_grad_enabled():
            return result_of(backward, "skipped", "the program runs this step without gradients")
        sources = dict(running.sources)
        for name, state in self._weight_states(call, [call]).items():
            weight = find_weight(unwrapped(module), name)
            if weight is not None and weight.requires_grad and state == "same":
                sources[name] = weight
        wrong = [x for inner in (*call.descendants(), call) for x in (inner, inner.backward) if x and self._failed(x)]
        try:
            gradients = gradients_of(backward, sources, outputs, running.gate)
        except RuntimeError as error:
            # A compiled graph may reuse its saved tensors, and then refuses to be differentiated twice.
            result = result_of(backward, "skipped" if "donated" in str(error) else "failed", describe_error(error))
        else:
            if gradients is None:
                return result_of(backward, "skipped", "the port has merged this module, or lacks one of its outputs")
            result = self._judge.backward(backward, gradients)
        backward.release()
        if wrong:
            excuse(result, f"its gradients pass through {wrong[0].port_path}, which is wrong")
        return result

    def _failed(self, call: RecordedCall) -> bool:
        return call.position in self.results and self.results[call.position].status == "failed"
