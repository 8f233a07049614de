"""Calibrates a Python function on given tensors, and judges other functions' outputs, without a bundle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from goldenstore.execution.tensors import dtype_name
from goldenstore.model.arguments import Output
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Value
from goldenstore.model.result import Finding
from goldenstore.recorders.calibration import calibrate
from goldenstore.verdict import STANDARDS, Context

Kernel = Callable[..., Any]


@dataclass
class Function:
    """A `Computation`."""

    reference: Kernel
    tensors: Sequence[Tensor]
    sliceable: bool = False
    ops: tuple[str, ...] = ()

    def inputs(self) -> list[Tensor]:
        return [x.detach().clone().requires_grad_(x.requires_grad) for x in self.tensors]

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        return as_list(self.reference(*inputs))


def as_list(result: Any) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else list(result)


class Trial:
    def __init__(self, reference: Kernel, *tensors: Tensor, op: str = "") -> None:
        self.op = op
        self.function = Function(reference, tensors)
        self.blobs: list[Blob] = []
        torch.manual_seed(0)
        self.plain = self.function(self.function.inputs())
        calibrated = calibrate(self.function, self.plain, self.blobs)
        self.tags = {tag for output in calibrated for tag in output.tags}
        self.values = [
            Value(f"output.{leaf}", Output(0, leaf), dtype_name(own.dtype), x.expected, x.rule, facts=x.facts)
            for leaf, (own, x) in enumerate(zip(self.plain, calibrated, strict=True))
        ]

    def run(self, kernel: Kernel) -> list[Tensor]:
        return as_list(kernel(*self.function.inputs()))

    def findings(self, outputs: Any, standard: str = "calibrated", **context: Any) -> list[Finding]:
        pairs = list(zip(self.values, as_list(outputs), strict=True))
        judge, given = STANDARDS.load(standard)().judge, Context(self.blobs, self.op, outputs=pairs, **context)
        return [judge(actual, value, given) for value, actual in pairs]

    def problems(self, kernel: Kernel, **context: Any) -> list[str]:
        return [finding.problem for finding in self.findings(self.run(kernel), **context) if finding.problem]
