"""Decides how coarsely an honest kernel may round the result of each traced operator.

By default it may round any intermediate to the dtype of the output that is being analysed. Two things make it finer:

- What was computed from float32 or integer inputs alone stays in float32. A kernel that cuts a float32 operand, such
  as a table of rotary angles, to 16 bits throws away digits that its caller supplied.
- Inside `in_float32`, only explicit casts round to 16 bits.
"""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

from goldenstore.recorders.calibration.precision import FLOAT32, Precision, is_inexact, roundoff
from goldenstore.recorders.calibration.tracing.shadows import key


class WorkingPrecision:
    """`output` is the precision of the outputs that are being analysed."""

    def __init__(self, output: Precision) -> None:
        self.output = output
        self._ancestors: dict[object, float] = {}
        """For each storage, the roundoff of the narrowest floating dtype that its values were computed from."""
        self._fused = False
        self._fused_nodes: list[range] = []
        """The autograd nodes, by sequence number, of the stages whose gradients are in float32 too."""
        self._least_unit = 0.0

    @property
    def is_fused(self) -> bool:
        """Whether the operator that is running now belongs to a float32 stage, or to the gradient of one."""
        if self._fused or not self._fused_nodes:
            return self._fused
        node = torch._C._current_autograd_node()
        return node is not None and any(node._sequence_nr() in nodes for nodes in self._fused_nodes)

    @contextlib.contextmanager
    def fused(self, gradient: bool) -> Iterator[None]:
        outer, self._fused, first = self._fused, True, torch._C._autograd._get_sequence_nr()
        try:
            yield
        finally:
            self._fused = outer
        if gradient:
            self._fused_nodes.append(range(first, torch._C._autograd._get_sequence_nr()))

    @contextlib.contextmanager
    def as_coarse_as(self, tensor: Tensor) -> Iterator[None]:
        """Lets the operators inside round as one on `tensor` would, although they are given wider tensors."""
        outer, self._least_unit = self._least_unit, self.of([tensor], None, is_cast=False).unit
        try:
            yield
        finally:
            self._least_unit = outer

    def of(self, read: list[Tensor], dtype: object, is_cast: bool) -> Precision:
        """The precision of an operator that reads these tensors. `dtype` is its `dtype` argument, if it has one."""
        floats = [x for x in read if is_inexact(x.dtype)]
        dtypes = [x.dtype for x in floats if x.dim()] or [x.dtype for x in floats]
        own = min(map(roundoff, [dtype] if isinstance(dtype, torch.dtype) else dtypes), default=0.0)
        allowed = min(self.output.unit, FLOAT32 if self.is_fused else max(FLOAT32, self._narrowest_ancestor(read)))
        unit = max(allowed, self._least_unit, min(own, FLOAT32) if self.is_fused and not is_cast else own)
        counts = self.output.counts_to or own <= 2**-53
        counts_to = (1 / own if own else 2.0**53) if counts else 0.0
        stored_unit = self._narrowest_ancestor(read) if self.is_fused else 0.0
        return self.output._replace(unit=unit, counts_to=counts_to, stored_unit=stored_unit)

    def note_results(self, results: list[Tensor], read: list[Tensor]) -> None:
        if self.output.unit > FLOAT32:
            inherited = self._narrowest_ancestor(read)
            for result in results:
                self._ancestors[key(result)] = max(inherited, self._narrowest_ancestor([result]))

    def _narrowest_ancestor(self, tensors: list[Tensor]) -> float:
        return max((self._ancestors.get(key(x)) or roundoff(x.dtype) for x in tensors), default=0.0)
