"""Builds `data.pt`: a reproduction's inputs, and the references and rules that its judge needs."""

import dataclasses
import io
import json
from collections.abc import Mapping

import torch
from msgspec.structs import replace

from goldenstore.execution.tensors import from_blob
from goldenstore.model.case import Case, Recording
from goldenstore.model.expectation import Budget
from goldenstore.model.result import Result
from goldenstore.triage.repro.calls import memory_name
from goldenstore.triage.repro.carried.outcome import Expectation
from goldenstore.triage.repro.carried.plain_data import to_plain
from goldenstore.verdict import BUILT_IN_STANDARDS, DECLARED_RULES_NOTE
from goldenstore.verdict.judging import Judging
from goldenstore.verdict.widening import widening_for

_INTEGERS = {1: "uint8", 2: "int16", 4: "int32", 8: "int64"}


def script_standard(judging: Judging) -> str:
    """The standard that decides in the script: replay's, unless that is a plug-in, which the script cannot have."""
    deciding = judging.names[0]
    return deciding if judging.has_tolerance or deciding in BUILT_IN_STANDARDS else "calibrated"


def data_file(
    recording: Recording,
    inputs: Mapping[str, torch.Tensor],
    judging: Judging,
    result: Result | None,
    environment: Mapping[str, str],
) -> bytes:
    """The contents of `data.pt`, which `torch.load(..., weights_only=True)` can read.

    Args:
        recording: The case, which has one rank.
        inputs: The tensors that the script's own lines read, by name.
        judging: How replay was asked to judge.
        result: What a replay on the device gave, if this host has the device.
        environment: The description of the device from that replay.
    """
    case, blobs = recording
    (program,) = case.programs
    # A blob that is an input is saved once, as the input's own tensor.
    tensors = {buffer.data: inputs[memory_name(program, number)] for number, buffer in enumerate(program.buffers)}
    for index in set(range(len(blobs))) - tensors.keys():
        blob = blobs[index]
        tensors[index] = from_blob(blob, _INTEGERS[blob.itemsize], [len(blob)]).clone()
    expectation = Expectation(
        # Other notes may name their author's files.
        replace(case, notes={key: text for key, text in case.notes.items() if key == DECLARED_RULES_NOTE}),
        _judging_for(case, judging),
        _precision_mode(case, result),
        environment.get("overflow") == "saturates",
        environment.get("soc"),
    )
    data = {
        **inputs,
        "blobs": [tensors[index] for index in range(len(blobs))],
        "expectation": json.dumps(to_plain(expectation)),
    }
    saved = io.BytesIO()  # Given a path, torch would write the file's name into it.
    torch.save(data, saved)
    return saved.getvalue()


def _judging_for(case: Case, judging: Judging) -> Judging:
    """Keeps what decides this case. The path of the `--widen` file, its reasons and its other entries stay private."""
    used = {widening_for(judging.widenings, case.op, value.dtype) for value in case.programs[0].values()}
    widenings = tuple(widening._replace(reason="") for widening in judging.widenings if widening in used)
    standards = () if judging.has_tolerance else (script_standard(judging),)
    return dataclasses.replace(judging, standards=standards, widenings=widenings, widen=None)


def _precision_mode(case: Case, result: Result | None) -> str | None:
    """The matrix precision mode, such as `hf32`, that replay noted, if the case has a budget for it."""
    noted = result.notes.get("mode", "").split() if result else []
    rules = (value.rule for value in case.programs[0].values())
    return next((mode for rule in rules if isinstance(rule, Budget) for mode in rule.modes if mode in noted), None)
