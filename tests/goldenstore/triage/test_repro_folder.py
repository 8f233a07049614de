"""The folder that `repro` fills names none of its author's folders, and loses nothing that was edited."""

import zipfile

import pytest
import torch
from msgspec.structs import replace

from goldenstore.model.case import Recording
from goldenstore.model.result import Result
from goldenstore.outputs import NotOurs
from goldenstore.replay.options import ReplayOptions
from goldenstore.triage.repro.script import write_repro
from goldenstore.verdict.widening import Widening
from tests.goldenstore.triage.test_repro import repro, run  # noqa: F401
from tests.support import ROOT, golden, record_call, write, write_bundle

FAULTY, MENDED = "kernel = lambda x: x + 0", "kernel = lambda x: -x"


@pytest.fixture
def recording():
    return record_call("torch.neg", torch.ones(3))


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    folder = tmp_path / "alice" / "secret project"
    (folder / "unreleased").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return write(folder / "unreleased/mine.py", FAULTY)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("place", ["out", "../../out"])
def test_no_file_names_a_folder(tmp_path, recording, kernel, place):
    failure = Result(
        "call", "torch.neg", "error", f"OSError: {kernel} and unreleased/mine.py cannot load ../alice/a.so"
    )
    files = contents(repro(kernel.parents[1] / place, recording, "unreleased/mine.py", failure))
    assert sorted(files) == ["data.pt", "judge.zip", "kernels/mine.py", "repro.py"]
    assert b"mine.py and mine.py cannot load a.so" in files["repro.py"]
    for word in (tmp_path.name, "alice", "secret", "unreleased", "../"):
        assert word.encode() not in files["repro.py"] + files["data.pt"]


def test_nothing_private_comes_from_notes_the_widen_file_or_the_judges_source(tmp_path, recording):
    widenings = (Widening("torch.neg", (), 2.0, "alice agreed"), Widening("alice.op", (), 3.0, ""))
    noted = Recording(replace(recording.case, notes={"source": "/home/alice/model.py"}), recording.blobs)
    files = contents(repro(tmp_path, noted, widen="/home/alice/site.yaml", widenings=widenings))
    with zipfile.ZipFile(tmp_path / "judge.zip") as archive:
        text = b"".join([*files.values(), *map(archive.read, archive.namelist())])
    assert b"alice" not in text and str(ROOT).encode() not in text


def test_the_original_runs_only_when_its_folder_is_given(tmp_path, run, recording, kernel, capsys):  # noqa: F811
    folder = repro(tmp_path / "out", recording, kernel)
    write(kernel, MENDED)
    assert "3 of 3" in run(folder) and "3 of 3" in run(folder, "cpu")
    assert run(folder, "unreleased") is run(folder, "cpu", kernel.parent) is None
    assert run(folder, ".") == 2 and "nor a folder that holds mine.py" in capsys.readouterr().err


@pytest.mark.parametrize("location", ["mine.py", "neighbour.api"])
def test_modules_of_a_package_are_copied_too(tmp_path, run, recording, monkeypatch, location):  # noqa: F811
    work = tmp_path / "work"
    (work / "neighbour").mkdir(parents=True)
    write(work / "mine.py", "from neighbour.api import kernel")
    write(work / "neighbour/__init__.py", "")
    write(work / "neighbour/api.py", "from . import body\nkernel = body.kernel")
    write(work / "neighbour/unused.py", "")
    body = write(work / "neighbour/body.py", FAULTY)
    monkeypatch.chdir(work)
    folder = repro(tmp_path / "out", recording, location)
    write(body, MENDED)
    assert "3 of 3" in run(folder) and run(folder, work) is None
    assert "kernels/neighbour/unused.py" not in contents(folder)


@pytest.mark.parametrize("name", ["repro.py", "data.pt", "judge.zip", "kernels/mine.py"])
def test_an_edited_file_is_replaced_only_by_force(tmp_path, recording, kernel, name):
    folder = repro(repro(tmp_path / "out", recording, kernel), recording, kernel)
    written = contents(folder)
    (folder / name).write_bytes(written[name] + b"# My notes.\n")
    edited = contents(folder)
    with pytest.raises(NotOurs, match=name):
        repro(folder, recording, kernel)
    assert contents(folder) == edited
    write_repro(folder, recording, ReplayOptions("cpu", kernels={"torch.neg": f"{kernel}:kernel"}), None, {}, True)
    assert contents(folder) == written


def test_an_earlier_reproductions_kernel_is_not_sent_along(tmp_path, recording, kernel):
    folder = repro(tmp_path / "out", recording, kernel)
    write(folder / "kernels/notes.py", "# Mine.")
    repro(folder, recording, write(kernel.with_name("other.py"), FAULTY))
    assert sorted(contents(folder / "kernels")) == ["notes.py", "other.py"]


def test_the_command_keeps_a_foreign_script_unless_forced(tmp_path, recording):
    script = write(tmp_path / "repro.py", "# Mine.")
    words = ["repro", write_bundle(tmp_path / "b.h5", [recording]), "-o", tmp_path, "--device", "cpu"]
    assert (golden(*words).exit_code, script.read_text().strip()) == (2, "# Mine.")
    assert golden(*words, "--force").exit_code == 0 and "def run(" in script.read_text()
