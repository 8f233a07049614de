"""Upgrades the results in a JSON report of version 1.0.0, which held inputs, diagnoses and waivers only as text.

This is the one place where such text is parsed. Everything else reads the fields that are filled in here.
"""

import functools
import re

from goldenstore.model.result import InputTensor, Result, Waived

_INPUT = re.compile(
    r"(\w+)\[((?:\d{1,18},?)*)\](?: strides=\(((?:\d{1,19},?)*)\))?"
    r"(?: offset=(\d{1,19}))?(?: format=(-?\d{1,19}))?( host)?"
)


def upgrade(result: Result) -> None:
    """Fills in the structured fields that a result lacks. One that already has them is left as it is."""
    if not result.input_tensors:
        result.input_tensors = tuple(filter(None, map(_input_tensor, result.inputs)))
    status = result.notes.get("waived_status")
    if status and result.status == "waived" and result.waiver is None:
        excuse, _, failure = result.reason.partition(f" ({status}: ")
        result.waiver = Waived(excuse, status, failure.removesuffix(")"))
    if result.headline:
        return
    if result.status == "skipped" and ". Raised: " in result.reason:
        result.headline, _, result.raised = result.reason.partition(". Raised: ")
    elif any(finding.diagnosis for finding in result.outputs) and ". Diagnosis: " in result.reason:
        result.headline, _, result.diagnosis = result.reason.partition(". Diagnosis: ")
        if result.waiver:  # The bracket that closes the waived failure belongs to the headline.
            result.headline, result.diagnosis = f"{result.headline})", result.diagnosis.removesuffix(")")


@functools.lru_cache(maxsize=4096)
def _input_tensor(text: str) -> InputTensor | None:
    match = _INPUT.match(text)
    if match is None:
        return None
    dtype, shape, strides, offset, npu_format, host = match.groups()
    return InputTensor(
        dtype,
        _numbers(shape),
        None if strides is None else _numbers(strides),
        int(offset or 0),
        None if npu_format is None else int(npu_format),
        host is not None,
    )


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, filter(None, text.split(","))))
