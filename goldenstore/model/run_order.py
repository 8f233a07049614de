"""Reads results in the order in which their calls ran, to find where a run first went wrong.

A case that comes from a running program says where it ran in its notes, under the keys below. `Result` turns those
notes into fields.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from goldenstore.model.result import Result

MODULE_NOTE = "module_path"
STEP_NOTE = "step"
CALL_NOTE = "call"
CALLS_NOTE = "calls"
"""How many calls the run made in all, whether or not they became cases."""
CHANGED_NOTE = "changed_input"
"""Names the inputs whose bytes are not those that their producer left."""
UNSEEN_NOTE = "unseen_input"
"""Names the inputs that no observed call made."""

NAN, INFINITY, MINUS_INFINITY = "nan", "inf", "-inf"


def place_notes(module: str | None, step: int | None, call: int | None) -> dict[str, str]:
    """The notes from which a case's result gets its `module`, `step` and `call`."""
    given = {MODULE_NOTE: module, STEP_NOTE: step, CALL_NOTE: call}
    return {key: str(value) for key, value in given.items() if value is not None}


def noted_number(notes: dict[str, str], key: str) -> int | None:
    """The count under `key`, or None if there is none. A suite's own notes may use the same key for any text."""
    text = notes.get(key, "")
    return int(text) if text.isdecimal() and len(text) < 19 else None


@dataclass
class _Outbreak:
    """Non-finite values that began at one call, as they pass through later calls."""

    origin: "Result"
    kinds: set[str]
    present: bool = True

    def reaches(self, inputs: set[str]) -> bool:
        """Whether a call's inputs hold these values. Minus infinity alone is a mask, unless the outbreak is no more."""
        return bool(inputs & (self.kinds - {MINUS_INFINITY} or self.kinds))


def first_non_finite(results: Iterable["Result"]) -> "Result | None":
    """The call at which NaN or infinity first came out of finite inputs and stayed.

    Values stay if the last call of a step that takes them in also gives them out. If no call made such values, the
    answer is the first call that was handed a NaN which stayed, such as one from a weight or from unseen code.
    """
    marked = [result for result in results if result.non_finite]
    return _lasting(marked, arrivals=False) or _lasting(marked, arrivals=True)


def _lasting(results: list["Result"], arrivals: bool) -> "Result | None":
    outbreak: _Outbreak | None = None
    previous: Result | None = None
    for result in results:
        assert result.non_finite
        if previous and (previous.bundle, previous.step) != (result.bundle, result.step) and outbreak:
            if outbreak.present:
                break
            outbreak = None
        previous = result
        inputs, outputs = set(result.non_finite.inputs), set(result.non_finite.outputs)
        if outbreak and outbreak.reaches(inputs):
            outbreak.present = bool(outputs)
            outbreak.kinds |= outputs
        elif not (outbreak and outbreak.present):
            is_made = NAN not in inputs and bool(outputs - inputs)
            if is_made or (arrivals and NAN in outputs):
                outbreak = _Outbreak(result, outputs)
    return outbreak.origin if outbreak and outbreak.present else None
