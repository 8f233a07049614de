"""The standards that reproduce another tool's verdict: torch_npu's tests, `assert_close`, ATB's tester and msprobe."""

import torch

from goldenstore.execution.tensors import load
from goldenstore.model.expectation import CoinFlip, Value
from goldenstore.model.result import Finding
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.standard import structure_finding
from goldenstore.verdict.calibrated.stated import judge_stated
from goldenstore.verdict.standards import msprobe_rule
from goldenstore.verdict.standards.atb_classes import OperatorClass, atb_class
from goldenstore.verdict.standards.atb_rule import atb_new, atb_old
from goldenstore.verdict.standards.standard import NamedStandard, short_name
from goldenstore.verdict.standards.torch_npu_rule import rtol_equal
from goldenstore.verdict.standards.torch_rule import assert_close

_MATRIX_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "matmul", "linear", "Linear", "LinearParallel")


class TorchNpu(NamedStandard):
    rounds = True

    def judge(self, actual: torch.Tensor, value: Value, context: Context) -> Finding:
        """An imported test is held to its own expected value and tolerances."""
        stated = value.stated
        if stated is None:
            return super().judge(actual, value, context)
        return structure_finding(actual, value) or judge_stated(actual, stated, context.blobs, value.name)

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        return rtol_equal(actual, expected)


class AssertClose(NamedStandard):
    rounds = True

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        return assert_close(actual, expected)


class Atb(NamedStandard):
    rounds = True

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        name = short_name(context.op).removesuffix("Operation")
        kind: OperatorClass = "COMPUTE_QUANT" if value.facts.kind == "quantise" else "COMPUTE_FLOAT"
        if context.op.startswith("atb."):
            kind = atb_class(name, context.parameters)
        length = value.facts.reduction * (1 + (name == "LinearParallel")) if name in _MATRIX_PRODUCTS else 0
        return atb_new(actual, expected, kind, length)


class AtbOld(NamedStandard):
    rounds = True

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        return atb_old(actual, expected)


class Msprobe(NamedStandard):
    def covers(self, value: Value, context: Context) -> bool:
        return "dropout" in context.op or super().covers(value, context)

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        if "dropout" in context.op:
            return msprobe_rule.dropout_check(actual, _expected_zeros(expected, value, context))
        return msprobe_rule.pre_check(actual, expected, short_name(context.op))


class MsprobeDual(NamedStandard):
    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        return msprobe_rule.dual_benchmark(actual, expected, value.facts.baseline, short_name(context.op))


def _expected_zeros(expected: torch.Tensor, value: Value, context: Context) -> float:
    """How many zeros dropout should give on average.

    msprobe counts them in one run on the CPU. A bundle holds each element's probability instead.
    """
    if not isinstance(rule := value.rule, CoinFlip):
        return float((expected == 0).sum())
    odds, other = load(rule.probability, context.blobs).double(), load(rule.other, context.blobs)
    return float((odds * (expected == 0) + (1 - odds) * (other == 0)).sum())
