"""Gives one call of a port's module its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace
from torch import Tensor

from goldenstore.execution.observation import Observation
from goldenstore.execution.tensors import load, store
from goldenstore.model.arguments import Output
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Budget, Exact, Value
from goldenstore.model.result import Result, Status
from goldenstore.modules.replaying.module_map import Scheme
from goldenstore.modules.replaying.quantised import relative_error, with_scheme
from goldenstore.modules.replaying.recorded import RecordedCall
from goldenstore.modules.replaying.weights import State
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from goldenstore.verdict.output_facts import add_output_facts


class Product(NamedTuple):
    """A tensor that a port's module returned or gave to a child, with the measured rule that it may be held to."""

    actual: Tensor
    recorded: Tensor
    rule: Budget | Exact | None
    blobs: Sequence[Blob]
    """Those that `rule` refers to."""


@dataclass
class Evidence:
    """What has been seen of one call."""

    call: RecordedCall
    products: dict[str, Product] = field(default_factory=dict)
    given: dict[str, Product] = field(default_factory=dict)
    """The positions and masks that the program gave an outermost call. It has no caller to be judged for them."""
    is_as_recorded: bool = True
    """Whether the port's module has the recorded one's inputs and children, so that the calibrated rules apply."""
    scheme: Scheme | None = None
    misfit: str = ""
    """Says so if the module returned nothing that can be compared with the recorded output."""


def result_of(call: RecordedCall, status: Status, reason: str) -> Result:
    case, stored = call.case, call.stored
    result = Result(case.id, case.op, status, reason, case.tags, module=call.port_path, step=stored.step)
    result.call, result.digest = call.position, call.bundle.entry(call.position).digest
    result.set_inputs(case.programs[0])
    if call.port_path != stored.path:
        result.notes["recorded_as"] = stored.path
    return result


class ModuleJudge:
    """`device` is an empty observation that says how the device rounds and overflows."""

    def __init__(self, judging: Judging, device: Observation) -> None:
        self._judge, self._device = Judge(judging), device

    def forward(self, evidence: Evidence) -> Result:
        call, products = evidence.call, evidence.products
        blobs, own = list(call.blobs), call.case.programs[0].values()
        values = {x.name: x for x in own if x.name in products}
        # A rule for ties refers to other outputs by position, and so holds only if the port has them all.
        has_ties = any(x.rule.alternatives or x.rule.pairing for x in own) and len(values) < len(own)
        is_sharp = bool(own) and evidence.is_as_recorded and not has_ties
        if not is_sharp:
            measured = {name: _measured(name, x, x.rule, blobs) for name, x in products.items() if x.rule is not None}
            values = measured if measured or call.children or has_ties else values
        values = {name: _measured(name, x, Exact(), blobs) for name, x in evidence.given.items()} | values
        products = evidence.given | products
        notes = {} if is_sharp else {"budget": call.case.notes.get("budget", "judged together with its children")}
        channels = next((x.channels for x in call.stored.weights if x.channels), None)
        if evidence.scheme and channels and len(values) == 1:
            ((name, value),), x = values.items(), call.tensor(call.stored.inputs[0].value)
            values[name], explained = with_scheme(value, x, call.tensor(channels), evidence.scheme, blobs)
            error = relative_error(products[name].actual, load(value.expected, blobs))
            size = "not finite" if error is None else f"{error:.2%}"
            notes["quantised"] = f"the error is {size}, where {evidence.scheme} explains {explained:.2%}"
        result = self._judged(call, list(values.values()), {name: x.actual for name, x in products.items()}, blobs)
        result.notes |= notes
        if "quantised" in notes and result.status == "failed":
            result.add_to_reason(f"{notes['quantised']}: ")
        if result.status == "passed" and not is_sharp and any(name not in values for name in products):
            unjudged = [name for name, x in products.items() if name not in values and x.actual.is_floating_point()]
            if unjudged:
                result.status, result.reason = "inconclusive", f"{unjudged[0]} is not judged: {_why_unjudged(call)}"
        return result

    def backward(self, call: RecordedCall, gradients: Mapping[str, Tensor]) -> Result:
        values = [x for x in call.case.programs[0].values() if x.name in gradients]
        return self._judged(call, values, gradients, call.blobs)

    def _judged(
        self, call: RecordedCall, values: list[Value], actual: Mapping[str, Tensor], blobs: list[Blob]
    ) -> Result:
        if not values:
            return result_of(call, "inconclusive", f"no value is judged: {_why_unjudged(call)}")
        checks = tuple(replace(value, of=Output(0, leaf)) for leaf, value in enumerate(values))
        program, device = replace(call.case.programs[0], checks=checks), self._device
        results: list[Tensor | None] = [actual[value.name] for value in values]
        seen = Observation({0: results}, mode=device.mode, saturates=device.saturates, soc=device.soc)
        verdict = self._judge.verdict(replace(call.case, programs=(program,)), program, blobs, seen)
        result = result_of(call, verdict.status, verdict.reason or verdict.doubt)
        result.outputs = tuple(verdict.findings)
        verdict.add_details(result)
        add_output_facts(result, program, blobs, seen)
        return result


def _why_unjudged(call: RecordedCall) -> str:
    return call.case.notes.get("unjudged", "the port gives none of the tensors that have a budget")


def _measured(name: str, product: Product, rule: Budget | Exact, blobs: list[Blob]) -> Value:
    """The expectation that a product is near its recorded value. Its tensors are appended to `blobs`."""
    if isinstance(rule, Budget):
        rule = replace(rule, permitted=store(load(rule.permitted, product.blobs), blobs))
    expected = store(product.recorded, blobs)
    return Value(name, Output(0), expected.dtype, expected, rule)


def blame_weights(result: Result, call: RecordedCall, states: Mapping[str, State]) -> None:
    """Fails a module for a parameter that differs, whatever its outputs.

    A port may compute a buffer for itself, or store a matrix transposed. Those are named only if the module fails.
    """
    complaints, prefix = [], f"{call.stored.path}." if call.stored.path else ""
    for weight in call.stored.weights:
        state = states[weight.name]
        if state == "differs" and (not weight.is_buffer or result.status == "failed"):
            complaints.append(f"the weight {prefix}{weight.name} differs from the recorded one")
        elif state == "transposed" and result.status == "failed":
            complaints.append(f"the weight {prefix}{weight.name} is the transpose of the recorded one")
    if unknown := [name for name, state in states.items() if state == "unknown"]:
        result.notes["weights"] = f"not compared, since the port lacks them in this form: {', '.join(unknown)}"
    if complaints:
        # A guess from the pattern of the errors would only distract from the known cause.
        symptom = f"; {result.short_reason()}" if result.status == "failed" else ""
        result.status, result.reason = "failed", "; ".join(complaints) + symptom
        result.headline, result.diagnosis, result.requires_unmet = "", "", False
        for finding in result.outputs:
            finding.diagnosis = None


def excuse(result: Result, cause: str) -> None:
    """Takes the blame off a module whose failure follows from another's, so that one fault blames one module."""
    if result.status == "failed":
        result.status, result.reason = "inconclusive", f"not judged, because {cause}"
        result.headline, result.diagnosis, result.outputs = "", "", ()
