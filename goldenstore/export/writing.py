"""`golden export`: writes a case as a folder with a `case.json` and its tensors in row-major order."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.torch
import torch

from goldenstore.errors import Unsupported, UsageError
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import dtype_name, from_blob, load, to_blob
from goldenstore.export.answers import one_answer, unspecified
from goldenstore.export.folder import DESCRIPTION, TENSORS, folder_name, set_other_recording_aside, set_outputs_aside
from goldenstore.files.atomic import replacing
from goldenstore.model.case import Recording
from goldenstore.model.dtypes import is_packed
from goldenstore.model.ranks import rank_prefix


def export_case(recording: Recording, digest: str, root: Path, file_format: str) -> None:
    """Writes one case into its own folder under `root`.

    `file_format` is `bin`, `npy` or `safetensors`. `digest` is stored so that `golden judge` can tell whether the
    folder belongs to the same recording as its bundle.
    """
    case = recording.case
    folder = root / folder_name(case.id)
    set_outputs_aside(folder)
    tensors, described = {}, {}
    for name, tensor, facts in _tensors(recording):
        dtype = dtype_name(tensor.dtype)
        # Rebuilt from its bytes, a tensor is row-major whatever its dtype.
        tensors[name] = from_blob(to_blob(tensor).copy(), "uint8" if is_packed(dtype) else dtype, tensor.shape)
        described[name] = {"dtype": dtype, "shape": list(tensor.shape), **facts}
    plain = msgspec.to_builtins(case)
    programs = [{key: program[key] for key in ("steps", "raises") if key in program} for program in plain["programs"]]
    description = {**plain, "digest": digest, "format": file_format, "tensors": described, "programs": programs}
    folder.mkdir(parents=True, exist_ok=True)
    names = [TENSORS] if file_format == "safetensors" else [f"{name}.{file_format}" for name in tensors]
    # No file is replaced until all are written. The description is put in place first, being entered last, so that
    # the next export knows the folder for its own even if this one is interrupted.
    with contextlib.ExitStack() as pending:
        drafts = {name: pending.enter_context(replacing(folder / name)) for name in [*names, DESCRIPTION]}
        drafts[DESCRIPTION].write_text(json.dumps(description, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        if file_format == "safetensors":
            _save_safetensors(tensors, drafts[TENSORS])
        else:
            for name, tensor in tensors.items():
                _save_plain(tensor, file_format, drafts[f"{name}.{file_format}"])
        set_other_recording_aside(folder, case.id, digest, set(names))


def _tensors(recording: Recording) -> Iterator[tuple[str, torch.Tensor, dict[str, Any]]]:
    """Yields the name, tensor and description of each file. An `out=` tensor that has no data gets no file."""
    case, blobs = recording
    for rank, program in enumerate(case.programs):
        prefix = rank_prefix(rank, len(case.programs))
        for number, (view, tensor) in enumerate(zip(program.views, place(program, blobs).views, strict=True)):
            if program.buffers[view.buffer].data is not None:
                layout = {"original_strides": view.steps, "original_offset": view.offset, "npu_format": view.format}
                yield f"{prefix}input.{number}", tensor.detach(), layout
        for number, (value, expected) in enumerate(zip(program.values(), one_answer(program, blobs), strict=True)):
            yield f"{prefix}expected.{number}", expected, {"name": value.name}
            if (mask := unspecified(value, blobs)) is not None:
                yield f"{prefix}unspecified.{number}", mask, {"name": value.name}
            # Outputs that were only kept would be taken by `golden judge` for those of the user's own program.
            if value.actual and "failure" in case.notes:
                yield f"{prefix}actual.{number}", load(value.actual, blobs), {"name": value.name}


def _save_plain(tensor: torch.Tensor, file_format: str, path: Path) -> None:
    with path.open("wb") as file:
        if file_format == "npy":
            np.save(file, _as_numpy(tensor))
        else:
            file.write(to_blob(tensor).data)


def _save_safetensors(tensors: dict[str, torch.Tensor], path: Path) -> None:
    """Complex tensors get a last axis of real and imaginary parts, because the format lacks most complex dtypes."""
    real = {name: torch.view_as_real(tensor) if tensor.is_complex() else tensor for name, tensor in tensors.items()}
    try:
        safetensors.torch.save_file(real, path)
    except KeyError as error:
        raise Unsupported(f"safetensors {safetensors.__version__} has no {error}; use --format bin") from error
    except safetensors.SafetensorError as error:
        raise UsageError(f"cannot write into {path.parent}: {error}") from error


def _as_numpy(tensor: torch.Tensor) -> Any:
    """Converts a tensor. A dtype that NumPy lacks is widened, which loses nothing."""
    if tensor.dtype == torch.complex32:
        return tensor.to(torch.complex64).numpy()
    lacking = tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float32, torch.float64)
    return (tensor.float() if lacking else tensor).numpy()
