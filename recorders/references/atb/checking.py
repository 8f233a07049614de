"""Decides from a row's declarations whether ATB would accept it, without building any tensor."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from goldenstore.recorders.references.atb.names import WITHOUT_RULES, misnaming
from goldenstore.recorders.references.atb.operation import Operation
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.references.atb.rules.call import AcceptedCall, Breach, Operand
from goldenstore.recorders.references.atb.rules.cells import with_cells
from goldenstore.recorders.references.atb.rules.drawing import Drawing
from goldenstore.recorders.references.atb.rules.parameters import Refused
from goldenstore.recorders.references.atb.rules.row import NO_ERROR, STAGES, Declared, Row
from goldenstore.recorders.references.atb.rules.statements import Rules

# Within a stage ATB counts the tensors, then looks for empty ones, then matches dtypes and formats, then shapes.
_CHECKED_FIRST = ("IN_TENSOR_NUM", "TENSOR_SIZE", "INI_MATCH", "TENSOR_DTYPE", "")
_LARGEST_TENSOR_BYTES = 2**38


@dataclass(frozen=True)
class Verdict:
    """The outcome of checking a row against its operation's rules.

    Attributes:
        status: `ok` if the row breaks no rule, `repaired` if everything wrong with it could be corrected, `invalid` if
            not, and `unsupported` if ATB has the operation but golden has no rules for it.
        reason: The repairs that were made, or why the row cannot be used.
        call: The call to make. It is None for an invalid or unsupported row.
        breaches: The rules that the original row broke.
    """

    status: Literal["ok", "repaired", "invalid", "unsupported"]
    reason: str
    row: Row
    """The row that was checked, with any repairs applied."""
    call: AcceptedCall | None = None
    breaches: Sequence[Breach] = ()

    @property
    def error(self) -> str:
        """The stage and status with which ATB is likely to refuse the original row, or `NO_ERROR`."""

        def precedence(error: str) -> tuple[int, int]:
            return STAGES.index(error[0]), [error.endswith(status) for status in _CHECKED_FIRST].index(True)

        return min((breach.error for breach in self.breaches), key=precedence, default=NO_ERROR)


def check_row(row: Row, soc: str | None = None) -> Verdict:
    """Checks a row, and repairs it if its operation allows that.

    Args:
        row: A row of a case file.
        soc: The SoC family to check for. The default is the first that the row names, or else Ascend910B.
    """
    operation = all_operations().get(row.op)
    if row.op in WITHOUT_RULES:
        return Verdict("unsupported", f"there are no rules for {row.op}", row)
    if operation is None or row.damage:
        return Verdict("invalid", f"{row.place}: {row.damage or misnaming(row.op)}", row)
    rules = walk(operation, row, row.soc(soc))
    if not rules.breaches:
        return Verdict("ok", "", row, rules.call)
    if broken := [breach.rule for breach in rules.breaches if breach.repair is None]:
        return Verdict("invalid", "; ".join(broken), row, None, rules.breaches)
    repaired = row_of(rules, row)
    again = walk(operation, repaired, row.soc(soc))
    if again.breaches:
        return Verdict("invalid", rules.breaches[0].rule, row, None, rules.breaches)
    changes = "; ".join(str(breach.repair) for breach in rules.breaches)
    return Verdict("repaired", changes, with_cells(repaired), again.call, rules.breaches)


def means_the_same(verdict: Verdict, soc: str) -> bool:
    """Whether a case that was recorded for the verdict's SoC family also holds on `soc`."""
    call, other = verdict.call, check_row(verdict.row, soc)
    if call is None or other.status != "ok" or other.call is None or replace(other.call, soc=call.soc) != call:
        return False
    # A budget for a kernel that computes in float32 is too tight for a chip whose kernel may round every step.
    operation = all_operations()[verdict.row.op]
    return operation.is_float32(other.call) or not operation.is_float32(call)


def error_by(verdict: Verdict, last_stage: str) -> str:
    """Returns the verdict's error if ATB would raise it in `last_stage` or earlier, and `NO_ERROR` otherwise."""
    met = verdict.error != NO_ERROR and STAGES.index(verdict.error[0]) <= STAGES.index(last_stage)
    return verdict.error if met else NO_ERROR


def walk(operation: Operation, row: Row, soc: str, drawing: Drawing | None = None) -> Rules:
    """Runs an operation's rules once. They check `row` or, given a `drawing`, generate a new call.

    The object that is returned holds the resulting `call` and the `breaches` that were found.
    """
    rules = Rules(row, soc, operation.repairs, drawing)
    with contextlib.suppress(Refused):
        rules.only_on(*operation.chips, what=row.op)
        rules.reserved("rsv")
        fitting = all(tensor.nbytes <= _LARGEST_TENSOR_BYTES for tensor in row.inputs)
        rules.require(
            fitting, "an input is over 256 GiB, and all must total less than 4 GiB", "I:ERROR_INVALID_TENSOR_SIZE"
        )
        operation.rules(rules)
        rules.finish()
    return rules


def row_of(rules: Rules, original: Row) -> Row:
    """Returns `original` with the parameters and tensors of the call that `walk` produced."""
    outputs = None if original.outputs is None else tuple(map(_declared, rules.call.outputs.values()))
    inputs = tuple(map(_declared, rules.call.inputs.values()))
    return replace(original, params=rules.params, inputs=inputs, outputs=outputs, expected=NO_ERROR)


def _declared(operand: Operand) -> Declared:
    return Declared(operand.dtype, operand.shape, operand.format, operand.fill, operand.bounds, operand.file)
