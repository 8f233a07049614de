"""Copies what a device returned for a call, and later puts it into the call's recorded case."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from goldenstore.execution.executor import as_tensor
from goldenstore.execution.kept_outputs import OVERWRITTEN_NOTE, with_outputs
from goldenstore.execution.npu_options import Options
from goldenstore.execution.observation import Observation
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import load, store
from goldenstore.execution.trees import leaves
from goldenstore.model.case import Blob, Recording
from goldenstore.model.soc import chip_family
from goldenstore.recorders.capture.snapshot import host_copies, require_plain
from goldenstore.recorders.capture.spool import Returned


def copy_returned(op: str, result: Any, written: Mapping[int, torch.Tensor], devices: set[str]) -> Returned:
    """Copies a call's result, and the inputs that it changed, to the host. `written` has those by their numbers."""
    results = [as_tensor(leaf) for leaf in leaves(result)]
    tensors = [x for x in (*results, *written.values()) if x is not None]
    require_plain(tensors)
    copies = host_copies(tensors)
    blobs: list[Blob] = []
    stored = {key: store(copy, blobs) for key, copy in copies.items()}
    return Returned(
        [None if x is None else stored[id(x)] for x in results],
        {number: stored[id(x)] for number, x in written.items()},
        blobs,
        *_arithmetic(op, devices),
    )


def _arithmetic(op: str, devices: set[str]) -> tuple[str | None, bool, str | None]:
    """What the program has set its device to: the format of matrix operands, whether overflow saturates, the chip."""
    convolution = re.search("conv(?!ert)", op) is not None
    if "npu" in devices:
        torch_npu = sys.modules["torch_npu"]
        family = chip_family(torch_npu.npu.get_device_name())
        return Options(torch_npu, family).rounding(convolution), not torch_npu.npu.utils.is_support_inf_nan(), family
    if "cuda" in devices and (torch.backends.cudnn if convolution else torch.backends.cuda.matmul).allow_tf32:
        return "hf32", False, None  # TF32 rounds operands much as HF32 does.
    return None, False, None


def add_returned(returned: Returned, recording: Recording, _: Sequence[Any]) -> Recording:
    """Adds the device's outputs to a case that has just got its expected values. This is a `Draft.amend`."""
    (program,) = recording.case.programs
    seen = Observation(mode=returned.mode, saturates=returned.saturates, soc=returned.soc)
    seen.results[len(program.steps) - 1] = [load(one, returned.blobs) if one else None for one in returned.results]
    if program.writes:  # An input that the device should have written to, and did not, still has its old values.
        seen.written = {number: view.detach() for number, view in enumerate(place(program, recording.blobs).views)}
    seen.written |= {number: load(stored, returned.blobs) for number, stored in returned.written.items()}
    kept = with_outputs(recording, seen)
    writable = {program.views[number].buffer for number in program.writes}
    if overwritten := [number for number in returned.written if program.views[number].buffer not in writable]:
        kept.case.notes[OVERWRITTEN_NOTE] = ", ".join(f"input.{number}" for number in overwritten)
    return kept
