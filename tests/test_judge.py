import json
import shutil
import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch

from tests.support import ROOT, golden, record_call, record_source, write_bundle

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
        (lambda at: None, "skipped", "no actual output"),
    ],
)
def test_each_kind_of_output_file(exported, save, status, complaint):
    bundle, folder = exported
    save(folder)
    exit_code, ((actual_status, reason),) = judged(bundle, folder)
    assert (exit_code, actual_status, complaint in reason) == (
        ["passed", "failed", "skipped"].index(status),
        status,
        True,
    )


def test_outputs_for_another_recording_are_never_judged(exported):
    bundle, folder = exported
    save_tensor("actual.safetensors", [-1, -2.5])(folder)
    write_bundle(bundle, [record_call("torch.neg", torch.ones(2).bfloat16())])
    assert "another recording" in golden("judge", bundle, folder).stderr
    assert "outputs of another recording" in golden("export", bundle, "-o", folder.parent).stderr
