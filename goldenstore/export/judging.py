"""`golden judge`: checks the outputs that another program wrote into exported folders against a bundle."""

import time
from pathlib import Path

import msgspec
import numpy as np
import safetensors
import torch

import goldenstore
from goldenstore.bundle import Bundle, Entry
from goldenstore.errors import Unsupported, UsageError
from goldenstore.execution.kept_outputs import on_its_own
from goldenstore.execution.observation import Observation
from goldenstore.execution.tensors import blob_width, from_blob, torch_dtype
from goldenstore.export.folder import DESCRIPTION, Exported, folder_name, read_description, tensor_names
from goldenstore.files.private_paths import without_folders
from goldenstore.model.arguments import Input
from goldenstore.model.case import Program, Recording
from goldenstore.model.chip_arithmetic import arithmetic_entry
from goldenstore.model.dtypes import is_complex, is_packed, tensor_bytes
from goldenstore.model.expectation import Value
from goldenstore.model.ranks import rank_prefix
from goldenstore.model.result import Report, Result
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from goldenstore.verdict.output_facts import add_output_facts

_NUMPY_LACKS = ("bfloat16", "float8", "float4", "complex32")


class _Ambiguous(Exception):
    """Several files hold one output, and nothing says which of them the program wrote last."""


class _Unusable(Exception):
    """An output file that cannot be the tensor that was asked for."""


def judge_folder(
    bundle: Bundle, cases: list[tuple[int, Entry]], root: Path, judging: Judging, chosen: bool = False
) -> Report:
    """Judges the outputs in exported folders.

    Args:
        bundle: The bundle that the cases were exported from.
        cases: The number and listing entry of each selected case.
        root: The folder that holds the cases' folders. It may also be one case's own folder, which selects that case.
        judging: The standards and tolerances to apply.
        chosen: Whether `-k` selected the cases. If so, one case's folder does not narrow the selection.
    """
    started = time.perf_counter()
    folders = _case_folders(root)
    if not any(entry.id in folders for _, entry in cases):
        raise UsageError(f"{root} holds no selected case of {bundle.name}; `golden export` writes them")
    judge, results, one_case = Judge(judging), [], (root / DESCRIPTION).is_file() and not chosen
    for number, entry in cases:
        folder, exported = folders.get(entry.id, (None, None))
        if exported is None and one_case:
            continue
        if exported is not None and exported.digest not in ("", entry.digest):
            raise UsageError(f"{folder} was exported from another recording of {entry.id}; export {bundle.name} again")
        result = _judge_case(bundle.read(number), folder, judge)
        result.bundle, result.digest = bundle.name, entry.digest
        result.run_with = judging.conditions()
        results.append(result)
    environment = {
        "golden": goldenstore.__version__,
        "standard": ", ".join(judging.names),
        "device": "outputs from files",
        **arithmetic_entry(judging.soc),
    }
    return Report("judge", results, environment, seconds=round(time.perf_counter() - started, 3))


def _case_folders(root: Path) -> dict[str, tuple[Path, Exported]]:
    found: dict[str, list[tuple[Path, Exported]]] = {}
    for path in sorted([*root.glob(DESCRIPTION), *root.glob(f"*/{DESCRIPTION}")]):
        exported = read_description(path)
        found.setdefault(exported.id, []).append((path.parent, exported))
    folders = {}
    for case_id, copies in found.items():
        # The folder that `export` named is preferred to any copy, because only that one is kept up to date.
        best = [copy for copy in copies if copy[0].name == folder_name(case_id)] or copies
        if len(best) > 1:
            raise UsageError(f"{best[0][0]} and {best[1][0]} both hold {case_id}; remove one of them")
        folders[case_id] = best[0]
    return folders


def _judge_case(recording: Recording, folder: Path | None, judge: Judge) -> Result:
    case, blobs = recording
    result = Result(case.id, case.op, "skipped", "", case.tags, dict(case.notes))
    result.set_inputs(case.programs[0])
    if any(program.raises for program in case.programs):
        result.reason = "an expected error cannot be judged from files"
        return result
    if not any(program.values() for program in case.programs):
        result.reason = "it has no output to judge"
        return result
    if folder is None:
        result.status, result.reason = "error", "it was not exported to this folder; export it, or leave it out with -k"
        return result
    complaints: list[str] = []
    headlines: dict[int, str] = {}  # For each complaint that has a diagnosis, its text without that.
    doubts: list[str] = []
    diagnoses, lack = [], ""
    for rank, program in enumerate(case.programs):
        prefix = rank_prefix(rank, len(case.programs))
        values, seen = [], Observation()
        for number, value in enumerate(program.values()):
            try:
                actual = _read_output(folder, f"{prefix}actual.{number}", value)
            except _Unusable as error:
                complaints.append(f"{value.name}: {error}")
                continue
            except _Ambiguous as error:
                result.status, result.reason = "error", "; ".join([*complaints, f"{value.name}: {error}"])
                return result
            except Unsupported as error:  # The other outputs are still judged, since one of them may be wrong.
                lack = str(error)
                continue
            if actual is None:
                complaints.append(f"{value.name}: {prefix}actual.{number} was not written")
                continue
            seen.written[number] = actual
            values.append(msgspec.structs.replace(value, of=Input(number)))
        if len(values) < len(program.values()):
            values = list(map(on_its_own, values))
        # Files show only values, so the program is judged without its steps and their side effects.
        judged = Program(program.buffers, program.views, (), tuple(values))
        verdict = judge.verdict(case, judged, blobs, seen)
        if verdict.diagnosis:
            headlines[len(complaints)] = verdict.headline
            diagnoses.append(verdict.diagnosis)
        complaints += filter(None, [verdict.reason])
        doubts += filter(None, [verdict.doubt])
        result.outputs += tuple(verdict.findings)
        verdict.note_widening(result)
        add_output_facts(result, judged, blobs, seen)
        if len(verdict.standards) > 1:
            result.standards = {name: ok and result.standards.get(name, True) for name, ok in verdict.standards.items()}
    result.status, result.reason = "failed" if complaints else "passed", "; ".join(complaints)
    if diagnoses:
        result.headline = "; ".join(headlines.get(place, text) for place, text in enumerate(complaints))
        result.diagnosis = "; ".join(diagnoses)
    if doubts and not complaints:
        result.status, result.reason = "inconclusive", "; ".join(dict.fromkeys(doubts))
    if lack and not complaints:
        result.status, result.reason = "skipped", lack
    return result


def _read_output(folder: Path, name: str, value: Value) -> torch.Tensor | None:
    """Reads the output called `name` from a .bin, .npy or safetensors file. None if no file holds it."""
    try:
        candidates = [path for path in (folder / f"{name}.bin", folder / f"{name}.npy") if path.is_file()]
        candidates += [path for path in sorted(folder.glob("*.safetensors")) if name in tensor_names(path)]
        if len(candidates) > 1:
            raise _Ambiguous(f"{' and '.join(path.name for path in candidates)} each hold {name}; keep only one")
        if not candidates:
            return None
        (path,) = candidates
        if path.suffix == ".bin":
            return _from_raw(path, value)
        if path.suffix == ".npy":
            return _from_numpy(np.array(np.load(path, mmap_mode="r"), order="C"), value)
        return _from_safetensors(path, name, value)
    except (OSError, ValueError, TypeError, EOFError, RuntimeError, safetensors.SafetensorError) as error:
        # These are what NumPy, torch and safetensors raise for a file that is cut short or holds something else.
        raise _Unusable(f"{name} cannot be read: {without_folders(str(error))}") from error


def _from_safetensors(path: Path, name: str, value: Value) -> torch.Tensor:
    with safetensors.safe_open(path, "pt") as file:
        tensor: torch.Tensor = file.get_tensor(name)
    if is_packed(value.dtype) and tensor.dtype == torch.uint8:
        return tensor.view(torch_dtype(value.dtype))
    paired = is_complex(value.dtype) and not tensor.is_complex()
    return torch.view_as_complex(tensor) if paired else tensor


def _from_raw(path: Path, value: Value) -> torch.Tensor:
    shape, size = value.expected.shape, path.stat().st_size
    if size != tensor_bytes(value.dtype, shape):
        raise _Unusable(f"{path.name} has {size:,} bytes, expected {tensor_bytes(value.dtype, shape):,}")
    return from_blob(np.fromfile(path, np.uint8), value.dtype, shape)


def _from_numpy(array: np.ndarray, value: Value) -> torch.Tensor:
    """Converts an array. A dtype that NumPy lacks may come as raw bits, or widened as `export` writes it."""
    if not value.dtype.startswith(_NUMPY_LACKS):
        return torch.from_numpy(array)
    if array.dtype.kind in "uiV" and array.itemsize == blob_width(value.dtype):
        return from_blob(array.reshape(-1), value.dtype, array.shape)
    wide = torch.from_numpy(array)
    narrow = wide.to(torch_dtype(value.dtype))
    return narrow if np.array_equal(narrow.to(wide.dtype).numpy(), array, equal_nan=True) else wide
