"""`judge` never takes an old output for a new one, and `export` loses nobody's files."""

import errno
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

from goldenstore.export import writing as export
from tests.support import golden, record_call, write_bundle

RIGHT = np.float32([-1, -1])
WRITERS = {
    "actual.0.bin": RIGHT.tofile,
    "actual.0.npy": lambda path: np.save(path, RIGHT),
    "mine.safetensors": lambda path: safetensors.torch.save_file({"actual.0": torch.tensor(RIGHT)}, path),
}
WRITERS["tensors.safetensors"] = WRITERS["mine.safetensors"]


@pytest.fixture
def bundle(tmp_path):
    return write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.ones(2))])


@pytest.fixture
def folder(bundle, tmp_path):
    golden("export", bundle, "-o", tmp_path / "cases", "--format", "bin")
    return next((tmp_path / "cases").iterdir())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "names",
    [
        ("actual.0.bin", "actual.0.npy"),
        ("actual.0.npy", "mine.safetensors"),
        ("mine.safetensors", "tensors.safetensors"),
    ],
)
def test_two_candidates_are_an_error(bundle, folder, names):
    for name in names:
        WRITERS[name](folder / name)
    outcome = golden("judge", bundle, folder, "--json", "-")
    assert outcome.exit_code == 1 and " and ".join(names) in outcome.stdout


def test_a_pass_for_another_bundle_does_not_erase_a_failure(bundle, folder, tmp_path):
    other = write_bundle(tmp_path / "other.h5", [record_call("torch.abs", -torch.ones(2))])
    golden("export", other, "-o", tmp_path / "others")
    (-RIGHT).tofile(next((tmp_path / "others").iterdir()) / "actual.0.bin")
    reports = [tmp_path / "failed.json", tmp_path / "passed.json"]
    assert golden("judge", bundle, folder, "--json", reports[0]).exit_code == 1
    assert golden("judge", other, tmp_path / "others", "--json", reports[1]).exit_code == 0
    assert golden("report", *reports).exit_code == 1


def test_two_copies_of_a_folder_are_refused(bundle, folder):
    RIGHT.tofile(folder / "actual.0.bin")
    shutil.copytree(folder, folder.with_name("old"))
    folder.rename(folder.with_name("new"))
    assert "both hold" in golden("judge", bundle, folder.parent).stderr


@pytest.mark.parametrize("name", WRITERS)
def test_exporting_again_sets_old_outputs_aside(bundle, folder, name):
    for _ in range(2):
        WRITERS[name](folder / name)
        assert golden("judge", bundle, folder.parent).exit_code == 0
        assert golden("export", bundle, "-o", folder.parent, "--format", "bin").exit_code == 0
        assert "was not written" in golden("judge", bundle, folder.parent).output
        assert (folder / "previous" / name).is_file()


def test_another_recording_leaves_none_of_the_old_tensors(bundle, folder):
    WRITERS["mine.safetensors"](folder / "mine.safetensors")
    (folder / "notes.txt").write_text("mine")
    write_bundle(bundle, [record_call("torch.neg", torch.zeros(2))])
    again = ["export", bundle, "-o", folder.parent, "--format", "npy"]
    assert [golden(*again, *flag).exit_code for flag in ([], ["--force"])] == [2, 0]
    left = {path.name for path in folder.iterdir()}
    assert left == {"case.json", "input.0.npy", "expected.0.npy", "notes.txt", "previous"}


def test_files_that_export_did_not_write_need_force(bundle, folder):
    (folder / "case.json").write_text('{"mine": true}')
    before = contents(folder)
    assert golden("export", bundle, "-o", folder.parent).exit_code == 2
    assert contents(folder) == before
    assert golden("export", bundle, "-o", folder.parent, "--force").exit_code == 0


def test_a_full_disk_leaves_the_old_export_whole(bundle, folder, monkeypatch):
    calls, real = iter(range(9)), export.to_blob

    def to_blob(tensor):
        if next(calls) == 3:  # The two tensors are first copied, and then written.
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(tensor)

    before = contents(folder)
    write_bundle(bundle, [record_call("torch.neg", torch.zeros(2))])
    monkeypatch.setattr(export, "to_blob", to_blob)
    assert golden("export", bundle, "-o", folder.parent, "--format", "bin").exit_code == 2
    assert contents(folder) == before
