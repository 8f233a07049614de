"""`golden judge`: holds the outputs that another program wrote into an exported folder against the bundle."""

import time
from pathlib import Path

import msgspec
import numpy as np
import safetensors
import torch

import goldenstore
from goldenstore.arguments import Input
from goldenstore.bundle import Bundle, Entry
from goldenstore.case import Program, Recording
from goldenstore.dtypes import is_complex, is_packed, tensor_bytes
from goldenstore.errors import Unsupported, UsageError
from goldenstore.exchange.export import folder_name
from goldenstore.execution.tensors import blob_width, from_blob, torch_dtype
from goldenstore.expectation import Value
from goldenstore.replay.devices import Observation
from goldenstore.replay.judge import Judge
from goldenstore.replay.options import Judging
from goldenstore.result import Report, Result

_NUMPY_LACKS = ("bfloat16", "float8", "float4", "complex32")


class _Exported(msgspec.Struct):
    id: str
    digest: str = ""


class _Unusable(Exception):
    """An output file that cannot be the tensor that was asked for."""


def judge_folder(bundle: Bundle, cases: list[tuple[int, Entry]], root: Path, judging: Judging) -> Report:
    """`root` holds the cases' folders, or is one of them."""
    started = time.perf_counter()
    folders = _case_folders(root)
    if not any(entry.id in folders for _, entry in cases):
        raise UsageError(f"{root} holds no selected case of {bundle.name}; `golden export` writes them")
    judge, results, one_case = Judge(judging), [], (root / "case.json").is_file()
    for number, entry in cases:
        if entry.id in folders:
            folder, exported = folders[entry.id]
            if exported.digest not in ("", entry.digest):
                raise UsageError(
                    f"{folder} was exported from another recording of {entry.id}; export {bundle.name} again"
                )
            results.append(_judge_case(bundle.read(number), folder, judge))
        elif not one_case:
            results.append(Result(entry.id, entry.op, "skipped", "it was not exported to this folder", entry.tags))
    environment = {
        "golden": goldenstore.__version__,
        "standard": ", ".join(judging.names),
        "device": "outputs from files",
    }
    return Report("judge", results, environment, seconds=round(time.perf_counter() - started, 3))


def _case_folders(root: Path) -> dict[str, tuple[Path, _Exported]]:
    folders = {}
    for path in sorted([*root.glob("case.json"), *root.glob("*/case.json")]):
        try:
            exported = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_Exported)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UsageError(f"{path} is not as `golden export` wrote it: {error}") from error
        if exported.id not in folders or path.parent.name == folder_name(exported.id):  # Rather than a copy of it.
            folders[exported.id] = (path.parent, exported)
    return folders


def _judge_case(recording: Recording, folder: Path, judge: Judge) -> Result:
    case, blobs = recording
    result = Result(case.id, case.op, "skipped", "", case.tags, dict(case.notes), case.programs[0].describe_inputs())
    if any(program.raises for program in case.programs):
        result.reason = "an expected error cannot be judged from files"
        return result
    if not any(program.values() for program in case.programs):
        result.reason = "it has no output to judge"
        return result
    complaints = []
    for rank, program in enumerate(case.programs):
        prefix = f"rank{rank}." if len(case.programs) > 1 else ""
        values, seen = [], Observation()
        for number, value in enumerate(program.values()):
            try:
                actual = _read_output(folder, f"{prefix}actual.{number}", value)
            except _Unusable as error:
                complaints.append(f"{value.name}: {error}")
                continue
            except Unsupported as error:
                result.reason = str(error)
                return result
            if actual is None:
                complaints.append(f"{value.name}: {prefix}actual.{number} was not written")
                continue
            seen.written[number] = actual
            values.append(msgspec.structs.replace(value, of=Input(number)))
        # Files show values alone, and nothing of the calls or of their side effects.
        verdict = judge.verdict(case, Program(program.buffers, program.views, (), tuple(values)), blobs, seen)
        complaints += filter(None, [verdict.reason])
        result.outputs += tuple(verdict.findings)
        verdict.note_widening(result)
        if len(verdict.standards) > 1:
            result.standards = {name: ok and result.standards.get(name, True) for name, ok in verdict.standards.items()}
    result.status, result.reason = "failed" if complaints else "passed", "; ".join(complaints)
    return result


def _read_output(folder: Path, name: str, value: Value) -> torch.Tensor | None:
    try:
        if (folder / f"{name}.bin").is_file():
            return _from_raw(folder / f"{name}.bin", value)
        if (folder / f"{name}.npy").is_file():
            return _from_numpy(np.array(np.load(folder / f"{name}.npy", mmap_mode="r"), order="C"), value)
        for path in sorted(folder.glob("*.safetensors")):
            with safetensors.safe_open(path, "pt") as file:
                if name in set(file.keys()):
                    tensor: torch.Tensor = file.get_tensor(name)
                    if is_packed(value.dtype) and tensor.dtype == torch.uint8:
                        return tensor.view(torch_dtype(value.dtype))
                    paired = is_complex(value.dtype) and not tensor.is_complex()
                    return torch.view_as_complex(tensor) if paired else tensor
    except (ValueError, TypeError, EOFError, RuntimeError, safetensors.SafetensorError) as error:
        raise _Unusable(f"{name} cannot be read: {error}") from error
    return None


def _from_raw(path: Path, value: Value) -> torch.Tensor:
    shape, size = value.expected.shape, path.stat().st_size
    if size != tensor_bytes(value.dtype, shape):
        raise _Unusable(f"{path.name} has {size:,} bytes, expected {tensor_bytes(value.dtype, shape):,}")
    return from_blob(np.fromfile(path, np.uint8), value.dtype, shape)


def _from_numpy(array: np.ndarray, value: Value) -> torch.Tensor:
    """A dtype that NumPy lacks may come as its bits, or widened as `export` writes it."""
    if not value.dtype.startswith(_NUMPY_LACKS):
        return torch.from_numpy(array)
    if array.dtype.kind in "uiV" and array.itemsize == blob_width(value.dtype):
        return from_blob(array.reshape(-1), value.dtype, array.shape)
    wide = torch.from_numpy(array)
    narrow = wide.to(torch_dtype(value.dtype))
    return narrow if np.array_equal(narrow.to(wide.dtype).numpy(), array, equal_nan=True) else wide
