"""A program's checks as Python source, in terms of the functions of `standalone.py`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch

from goldenstore.execution.placement import whole_views
from goldenstore.execution.tensors import load, torch_dtype
from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import Blob, Case, Program
from goldenstore.model.expectation import (
    AsStated,
    Budget,
    Exact,
    Interval,
    Raises,
    SameBits,
    SameTensor,
    Selection,
    Stored,
    Value,
)
from goldenstore.model.result import Finding
from goldenstore.triage.repro.calls import expression, layout_source, memory_name
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.budget import budget_in_force, permitted_elements
from goldenstore.verdict.floats import widen
from goldenstore.verdict.judging import Judging
from goldenstore.verdict.widening import widening_for


@dataclass
class Checks:
    case: Case
    program: Program
    blobs: Sequence[Blob]
    judging: Judging
    data: dict[str, torch.Tensor]
    """Gets the tensors that the lines read."""
    findings: Mapping[str, Finding] = field(default_factory=dict)
    """From a replay on the device, by the name of the output."""
    saturates: bool = False

    def lines(self) -> Iterator[str]:
        """Each yields a complaint or None."""
        program = self.program
        for number, step in enumerate(program.steps):
            if step.leaves is not None:
                yield f"if len(leaves(result_{number})) != {step.leaves}:"
                yield f"    yield 'the number of results is not {step.leaves}'"
                yield "    return"
        for number, value in enumerate(program.values()):
            yield from self._value(number, value)
        for check in program.checks:
            if isinstance(check, SameBits):
                yield f"yield check_same_bits('result', {_leaf(check.first)}, {_leaf(check.second)})"
            elif isinstance(check, SameTensor):
                yield f"yield check_same_tensor('result', {_leaf(check.result)}, {expression(check.input)})"
        yield from self.untouched()

    def untouched(self) -> Iterator[str]:
        program, whole = self.program, whole_views(self.program)
        for number, view in enumerate(program.views):
            if number not in program.writes:
                yield f"yield check_shape_kept('input_{number}', input_{number}, {list(view.shape)})"
        for number, buffer in enumerate(program.buffers):
            written = [program.views[view] for view in program.writes if program.views[view].buffer == number]
            if not written or not (number in whole or buffer.stored_part):
                name, parts = memory_name(program, number), ", ".join(f"({layout_source(x)})" for x in written)
                yield f"yield check_untouched({name!r}, {name}, data[{name!r}], [{parts}])"

    def _value(self, number: int, value: Value) -> Iterator[str]:
        rule, name = value.rule, repr(value.name)
        finding = self.findings.get(value.name) or Finding(value.name)
        yield f"actual = {_leaf(value.of)}"
        form = f"check_form({name}, actual, {torch_dtype(value.dtype)}, {list(value.expected.shape)})"
        if not isinstance(rule, AsStated | Budget | Exact | Interval | Selection):
            yield f"yield {form}"
            unjudged = f"NOT JUDGED: the values of {value.name}, which are random; `golden replay` judges them"
            yield f"print({unjudged!r})"
            return
        given: dict[str, object] = {"expected": value.expected, **self._rule(value, finding)}
        words = [name, "actual" if rule.any_order is None else f"actual.cpu().sort({rule.any_order}).values"]
        for key, item in {**given, "unspecified": rule.unspecified}.items():
            if isinstance(item, Stored | torch.Tensor):
                tensor = load(item, self.blobs) if isinstance(item, Stored) else item
                self.data[f"{key}_{number}"] = tensor.to(
                    torch.bool if key == "unspecified" else tensor.dtype, copy=True
                )
                words.append(f"{key}=data['{key}_{number}']")
            elif item is not None:
                words.append(f"{key}={item!r}")
        yield f"yield {form} or {'check_indices' if 'keys' in given else 'check_values'}("
        yield f"    {', '.join(words)}"
        yield ")"
        if finding.problem == "rounding":
            direction = finding.figures["direction"]
            yield f"yield check_rounding({name}, actual, data['expected_{number}'], {direction!r})"

    def _rule(self, value: Value, finding: Finding) -> dict[str, object]:
        rule, judging = value.rule, self.judging
        chip = {"saturates": (self.saturates and "float" in value.dtype) or None}
        if judging.has_tolerance:
            return {"permitted": _tolerated(load(value.expected, self.blobs), judging.rtol, judging.atol), **chip}
        if judging.names[0] == "exact":
            return {"expected": load(value.expected, self.blobs).to(torch_dtype(value.dtype))}
        if isinstance(rule, Selection):
            return {"rows": rule.rows, "keys": rule.keys, "slack": rule.slack, "ordered": rule.ordered}
        if isinstance(rule, Interval):
            return {"low": rule.low, "high": rule.high, **chip}
        if isinstance(rule, Budget):
            widening = widening_for(judging.widenings, self.case.op, value.dtype)
            mode = finding.figures.get("mode")
            context = Context(self.blobs, mode=str(mode) if mode else None, widen=widening.factor if widening else 1.0)
            rule = budget_in_force(rule, context)
            permitted = torch.from_numpy(permitted_elements(rule, context) * context.widen).view(rule.permitted.shape)
            return {"permitted": permitted, "limits": (max(rule.count, 1), rule.rms, rule.bias), **chip}
        if isinstance(rule, AsStated) and (stated := value.stated):
            expected = load(stated.expected, self.blobs).reshape(value.expected.shape)
            default = (stated.prec16 or 1e-3) if value.dtype == "float16" else (stated.prec or 1e-4)
            rtol, atol = (default, default) if stated.atol is None else (stated.rtol, stated.atol)
            return {"expected": expected, "permitted": _tolerated(expected, rtol, atol)}
        return {"signed_zeros": (isinstance(rule, Exact) and rule.signed_zeros) or None, **chip}


def raises_line(raises: Raises) -> str:
    """Expects the steps in a function `call`."""
    try:
        pattern = f"{re.compile(raises.match).pattern}|{re.escape(raises.match)}"
    except re.error:
        pattern = re.escape(raises.match)
    return f"yield check_raises(call, {raises.type.rpartition('.')[2]!r}, {pattern!r})"


def _tolerated(expected: torch.Tensor, rtol: float | None, atol: float | None) -> torch.Tensor:
    permitted = (atol or 0.0) + (rtol or 0.0) * widen(expected).abs().nan_to_num(0, 0)
    return permitted[..., None] if expected.is_complex() else permitted


def _leaf(of: Input | Output) -> str:
    return expression(of if isinstance(of, Input) else Output(of.step, of.leaf or 0))
