import itertools
import json
import shutil
import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch
from msgspec.structs import replace

from goldenstore.execution.tensors import from_blob
from goldenstore.model.case import Recording
from goldenstore.model.dtypes import ITEM_SIZES, tensor_bytes
from tests.support import (
    ROOT,
    golden,
    record_call,
    record_source,
    write,
    write_bundle,
)

EXAMPLE = ROOT / "examples" / "raw_files"


def judged(bundle, folder):
    outcome = golden("judge", bundle, folder, "--json", "-")
    return outcome.exit_code, [(case["status"], case["reason"]) for case in json.loads(outcome.stdout)["cases"]]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(("flags", "last"), [([], "passed"), (["-DFORGET_TAIL"], "failed")])
def test_a_c_program_is_judged_through_raw_files(tmp_path, flags, last):
    bundle = write_bundle(tmp_path / "b.h5", record_source(EXAMPLE / "add.yaml"))
    golden("export", bundle, "-o", tmp_path / "cases", "--format", "bin")
    subprocess.run(["cc", "-Wall", "-Werror", *flags, "-o", tmp_path / "add", EXAMPLE / "add.c"], check=True)
    for folder in (tmp_path / "cases").iterdir():
        subprocess.run([tmp_path / "add"], cwd=folder, check=True)
    status, cases = judged(bundle, tmp_path / "cases")
    assert (status, [case[0] for case in cases]) == (int(last == "failed"), ["passed", "passed", last])
    assert last == "passed" or "3 of 1,003" in cases[2][1]


@pytest.fixture
def exported(tmp_path):
    bundle = write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.tensor([1, 2.5]).bfloat16())])
    golden("export", bundle, "-o", tmp_path / "cases")
    return bundle, next((tmp_path / "cases").iterdir())


def save_tensor(name, values):
    return lambda at: safetensors.torch.save_file({"actual.0": torch.tensor(values).bfloat16()}, at / name)


@pytest.mark.parametrize(
    ("save", "status", "complaint"),
    [
        (save_tensor("actual.safetensors", [-1, -2.5]), "passed", ""),
        (save_tensor("tensors.safetensors", [-1, 2.5]), "failed", "1 of 2"),
        (lambda at: np.save(at / "actual.0.npy", np.float32([-1, -2.5])), "passed", ""),
        (lambda at: np.save(at / "actual.0.npy", np.uint16([0xBF80, 0xC020])), "passed", ""),
        (lambda at: np.save(at / "actual.0.npy", np.float32([-1, -2.5001])), "failed", "dtype is"),
        (lambda at: np.save(at / "actual.0.npy", np.float32([[-1, -2.5]])), "failed", "shape is"),
        (lambda at: np.save(at / "actual.0.npy", np.array([{}, {}])), "failed", "cannot be read"),
        (lambda at: (at / "actual.0.bin").write_bytes(b"123"), "failed", "has 3 bytes, expected 4"),
        (lambda at: None, "failed", "actual.0 was not written"),
    ],
)
def test_each_kind_of_output_file(exported, save, status, complaint):
    bundle, folder = exported
    save(folder)
    exit_code, ((actual_status, reason),) = judged(bundle, folder)
    assert (exit_code, actual_status) == (int(status == "failed"), status) and complaint in reason


def test_what_was_not_judged_never_looks_passed(tmp_path):
    recordings = [record_call("torch.neg", torch.ones(2), case_id=name) for name in ("right", "unwritten", "left-out")]
    bundle, cases = write_bundle(tmp_path / "b.h5", recordings), tmp_path / "cases"
    golden("export", bundle, "-o", cases, "-k", "right", "-k", "unwritten")
    np.save(next(cases.glob("right*")) / "actual.0.npy", np.float32([-1, -1]))
    exit_code, results = judged(bundle, cases)
    assert (exit_code, [status for status, _ in results]) == (1, ["passed", "failed", "error"])
    assert golden("judge", bundle, cases, "-k", "right", "-k", "left-out").exit_code == 1
    assert golden("judge", bundle, cases, "-k", "right").exit_code == 0
    one = next(cases.glob("right*"))
    assert [golden("judge", bundle, one, *words).exit_code for words in ([], ["-k", "right", "-k", "left"])] == [0, 1]


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("file_format", ["safetensors", "npy", "bin"])
def test_every_dtype_comes_back_as_it_was_exported(tmp_path, file_format):
    recordings = []
    for name, shape in itertools.product(filter(vars(torch).__contains__, ITEM_SIZES), [(), (0, 2), (2, 3)]):
        tensor = from_blob(np.ones(tensor_bytes(name, shape), np.uint8), name, shape)
        recordings.append(record_call("torch.clone", tensor, case_id=f"{name}{list(shape)}"))
    bundle = write_bundle(tmp_path / "b.h5", recordings)
    assert golden("export", bundle, "-o", tmp_path / "cases", "--format", file_format).exit_code == 0
    for path in list(tmp_path.glob("cases/*/*")):
        if path.suffix == ".safetensors":
            output = safetensors.torch.load_file(path)["expected.0"]
            safetensors.torch.save_file({"actual.0": output}, path.with_name("actual.safetensors"))
        elif path.name.startswith("expected"):
            shutil.copy(path, path.with_name(f"actual.0{path.suffix}"))
    assert set(judged(bundle, tmp_path / "cases")[1]) == {("passed", "")}


@pytest.mark.parametrize("forged", ["output", "expected"])
def test_a_forged_float4_output_is_damage(tmp_path, forged):
    case, blobs = record_call("torch.clone", torch.ones(2, dtype=torch.uint8))
    (program,), packed = case.programs, "float4_e2m1fn_x2"
    (value,) = program.checks
    change = {"dtype": packed} if forged == "output" else {"expected": replace(value.expected, dtype=packed)}
    case = replace(case, programs=(replace(program, checks=(replace(value, **change),)),))
    outcome = golden("export", write_bundle(tmp_path / "b.h5", [Recording(case, blobs)]), "-o", tmp_path / "cases")
    assert outcome.exit_code == 2 and "float4" in outcome.stderr


def test_outputs_for_another_recording_are_never_judged(exported):
    bundle, folder = exported
    save_tensor("actual.safetensors", [-1, -2.5])(folder)
    write_bundle(bundle, [record_call("torch.neg", torch.ones(2).bfloat16())])
    assert "another recording" in golden("judge", bundle, folder).stderr
    assert "outputs of another recording" in golden("export", bundle, "-o", folder.parent).stderr


def test_judge_says_which_cases_were_widened(tmp_path):
    x = torch.linspace(0, 1, 5)
    bundle = write_bundle(tmp_path / "b.h5", [record_call("torch.sin", x)])
    golden("export", bundle, "-o", tmp_path / "cases")
    x.sin().numpy().tofile(next((tmp_path / "cases").iterdir()) / "actual.0.bin")
    widen = write(tmp_path / "w.yaml", "[{op: torch.sin, factor: 2}]")
    (case,) = json.loads(golden("judge", bundle, tmp_path / "cases", "--widen", widen, "--json", "-").stdout)["cases"]
    assert case["status"] == "passed" and "widened" in case["tags"]


@pytest.mark.skipif(not hasattr(torch, "float4_e2m1fn_x2"), reason="this torch has no float4")
def test_packed_float4_is_shown_and_exported_as_bytes(tmp_path):
    packed = torch.tensor([17, 34], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    bundle = write_bundle(tmp_path / "b.h5", [record_call("torch.Tensor.view", packed, torch.int8)])
    assert "float4_e2m1fn_x2[2]  [17, 34]" in golden("show", bundle).output
    golden("export", bundle, "-o", tmp_path, "--format", "npy")
    assert np.load(next(tmp_path.glob("*/input.0.npy"))).tolist() == [17, 34]
