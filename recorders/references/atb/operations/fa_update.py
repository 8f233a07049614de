"""FaUpdate: joins the attention outputs of several parts of a sequence, weighted by their log-sum-exps."""

from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A2, F32
from goldenstore.recorders.references.atb.rules.shapes import ANY, Size
from goldenstore.recorders.references.maths import attention


class FaUpdate(Operation):
    chips = (A2,)
    repairs = ("shape",)
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        c.integer("faUpdateType", 0, [0])
        parts = c.integer("sp", 1, range(1, 17))
        rows = c.input("log_sum_exps", F32, [parts, ANY]).shape[1]
        size = c.input("partial", F32, [parts, rows, Size(8, 512, 8, draw=(8, 24, 64, 128, 512))]).shape[2]
        c.output("y", F32, [rows, size])

    def reference(self, call: AcceptedCall, log_sum_exps: Tensor, partial: Tensor) -> Tensor:
        return attention.merge(partial, log_sum_exps)[0]
