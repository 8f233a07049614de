"""A suite takes tensors from files as people save them, and can reach no other file."""

import os
import re
import runpy
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch

from goldenstore.errors import SourceError
from goldenstore.execution.placement import place
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.sources.listing import list_plans
from goldenstore.recorders.sources.suites.grammar import read_suite
from tests.support import ROOT, record_source, replay_case, write

X = torch.tensor([[1.5, -2, 3], [4, 5, -6]], dtype=torch.float16)
BITS = X.bfloat16().view(torch.int16).numpy()


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / ".hidden-above" / "suite"
    (folder / "input").mkdir(parents=True)
    np.save(folder / "x.npy", X.numpy())
    X.numpy().tofile(folder / "input" / "x.bin")
    return folder


def suite(folder, tensor, op="torch.neg", more=""):
    return write(folder / "s.yaml", f"cases: [{{name: p, op: {op}, args: [{tensor}], {more}}}]")


SAVED = {
    "{file: x.npy}": lambda folder: None,
    "{file: input/x.bin, dtype: float16, shape: [2, 3]}": lambda folder: None,
    r"{file: '.\input\x.bin', dtype: half, shape: [2, 3]}": lambda folder: None,
    "{file: swapped.npy}": lambda folder: np.save(folder / "swapped.npy", np.asfortranarray(X.numpy().astype(">f2"))),
    "{file: flat.npy, shape: [2, 3]}": lambda folder: np.save(folder / "flat.npy", X.flatten().numpy()),
    "{file: bits.npy, dtype: bfloat16}": lambda folder: np.save(folder / "bits.npy", BITS.view("V2")),
    "{file: LINK.NPY}": lambda folder: (folder / "LINK.NPY").symlink_to("x.npy"),
    "{file: a.safetensors}": lambda folder: safetensors.torch.save_file({"x": X}, folder / "a.safetensors"),
    "{file: a.safetensors, key: x}": lambda f: safetensors.torch.save_file({"w": -X, "x": X}, f / "a.safetensors"),
    "{file: a.pt}": lambda folder: torch.save(torch.cat([X, X * 7])[:2].requires_grad_(), folder / "a.pt"),
    "{file: a.pt, key: 1}": lambda folder: torch.save((3, X), folder / "a.pt"),
}


@pytest.mark.parametrize("tensor", SAVED)
def test_each_kind_of_file_gives_its_values_and_nothing_more(folder, tensor):
    SAVED[tensor](folder)
    ((case, blobs),) = record_source(suite(folder, tensor))
    (x,) = place(case.programs[0], blobs).views
    assert x.dtype == (torch.bfloat16 if "bits" in tensor else torch.float16) and torch.equal(x.half(), X)
    assert case.programs[0].buffers[0].length == 6
    assert (folder / case.notes["files"]).is_file() and str(folder) not in repr(case)


@pytest.mark.parametrize("array", [np.float32(3), np.zeros((0, 2), np.int32), np.array([True]), np.array([1j], "c8")])
def test_unusual_arrays(folder, array):
    np.save(folder / "x.npy", array)
    ((case, blobs),) = record_source(suite(folder, "{file: x.npy}", "torch.clone"))
    (x,) = place(case.programs[0], blobs).views
    assert x.shape == array.shape and np.array_equal(x.numpy(), array)


class NotATensor:
    pass


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        ("{file: ../outside.npy}", "leads out"),
        ("{file: out.npy}", "leads out"),
        ("{file: up/outside.npy}", "leads out"),
        ("{file: FOLDER/x.npy}", "absolute"),
        ("{file: .x.npy}", "hidden"),
        ("{file: to-hidden.npy}", "hidden"),
        ("{file: s.yaml, dtype: uint8, shape: [9]}", "no tensor file"),
        ("{file: to-text.bin, dtype: uint8, shape: [4]}", "no tensor file"),
        ("{file: pipe.npy}", "there is no file"),
        ("{file: loop.npy}", "can be followed|there is no file"),
        ("{file: input/x.bin}", "give its 'dtype' and 'shape'"),
        ("{file: input/x.bin, dtype: float32, shape: [2, 3]}", "has 12 bytes, and float32.2, 3. takes 24"),
        ("{file: x.npy, dtype: float32}", "holds float16, not float32"),
        ("{file: x.npy, shape: [3, 2]}", "has the shape"),
        ("{file: x.npy, key: x}", "'key' picks"),
        ("{file: objects.npy}", "objects"),
        ("{file: short.npy}", "cannot take a tensor"),
        ("{file: short.pt}", "cannot take a tensor"),
        ("{file: short.safetensors}", "cannot take a tensor"),
        ("{file: object.pt}", "more than plain tensors"),
        ("{file: packed.pt}", "compressed"),
        ("{file: two.pt}", "one of its tensors: a, b"),
    ],
)
def test_what_a_suite_may_not_or_cannot_read(folder, tensor, message):
    for path in (folder.parent / "outside.npy", folder / ".x.npy"):
        np.save(path, X.numpy())
    write(folder / "notes.txt", "text")
    links = {"out.npy": "../outside.npy", "up": "..", "to-hidden.npy": ".x.npy", "to-text.bin": "notes.txt"}
    for name, target in {**links, "loop.npy": "loop.npy"}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.npy")
    np.save(folder / "objects.npy", np.array([{}]))
    for suffix in ("npy", "pt", "safetensors"):
        (folder / f"short.{suffix}").write_bytes((folder / "x.npy").read_bytes()[:-1])
    torch.save(NotATensor(), folder / "object.pt")
    torch.save({"a": X, "b": X}, folder / "two.pt")
    with zipfile.ZipFile(folder / "packed.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.pkl", bytes(99))
    with pytest.raises(SourceError, match=f"line 1: .*({message})"):
        read_suite(suite(folder, tensor.replace("FOLDER", str(folder))))


def test_an_old_torch_is_not_given_a_pt_file(folder, monkeypatch):
    torch.save(X, folder / "a.pt")
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.5.1"))
    with pytest.raises(SourceError, match=r"cannot read \.pt files safely"):
        read_suite(suite(folder, "{file: a.pt}"))


def test_a_case_with_files_is_neither_reused_nor_sent_to_another_host(folder):
    (plan,) = list_plans([str(suite(folder, "{file: x.npy}"))], SourceOptions())
    assert not plan.recipe and not plan.portable


def test_a_golden_file_alone_decides_for_an_operator_with_no_reference(folder):
    np.save(folder / "golden.npy", (X * 2).numpy())
    (recording,) = record_source(
        suite(folder, "{file: x.npy}", "mine.twice", "expected: {file: golden.npy, rtol: 0.01}")
    )
    assert "no-reference" in recording.case.tags
    kernels = (lambda x: x * 2.01, lambda x: x * 2.1, lambda x: x.float() * 2, lambda x: x.mul_(2))
    assert [replay_case(recording, kernel).status for kernel in kernels] == ["passed", "failed", "failed", "failed"]


@pytest.mark.parametrize("factor", [-1, -1.5])
def test_a_golden_file_is_checked_against_the_reference_and_kept(folder, factor):
    np.save(folder / "golden.npy", (X * factor).numpy())
    (recording,) = record_source(suite(folder, "{file: x.npy}", more="expected: [{file: golden.npy}]"))
    assert ("test-disagrees" in recording.case.tags) == (factor != -1)
    assert replay_case(recording, lambda x: x * factor, standards=["torch-npu"]).status == "passed"
    assert replay_case(recording).status == "passed"


def test_the_page_on_ascend_c_samples(tmp_path, monkeypatch):
    page = (ROOT / "docs/how-to/ascend-c-sample.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"(?s)```(\w+)\n(.*?)```", page))
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(write(tmp_path / "gen_data.py", blocks["python"])))
    (recording,) = record_source(write(tmp_path / "sample.yaml", blocks["yaml"]))
    assert "test-disagrees" not in recording.case.tags
    assert recording.case.notes["files"] == "input/input_x.bin, input/input_y.bin, output/golden.bin"
    assert [replay_case(recording, kernel).status for kernel in (torch.add, torch.sub)] == ["passed", "failed"]
