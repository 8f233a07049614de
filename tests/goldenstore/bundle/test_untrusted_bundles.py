"""Bundles that are damaged, or that were made to do harm."""

from collections import Counter

import h5py
import numpy as np
import pytest
import torch
import zstandard

from goldenstore.bundle.layout import CHUNK_BYTES
from goldenstore.errors import BundleError
from goldenstore.model.case import Case, Program, Recording, Step
from tests.goldenstore.bundle.damage import content_of, damaged_reads
from tests.support import golden, record_call, replay_case, write_bundle


@pytest.fixture
def path(tmp_path):
    return write_bundle(tmp_path / "b.h5", [record_call("torch.clone", torch.arange(300, dtype=torch.int32))])


def replace_data(make):
    def change(file, outside):
        del file["data4"]
        make(file, outside)

    return change


def replace_frame(make):
    def change(file, outside):
        file["data4"].id.write_direct_chunk((0,), make(file["data4"].id.read_direct_chunk((0,))[1]))

    return change


def virtual(file, outside):
    layout = h5py.VirtualLayout((4,), "<u4")
    layout[:] = h5py.VirtualSource(outside, "x", (4,))
    file.create_virtual_dataset("data4", layout)


def chunked(shape, **filters):
    filters = {"shuffle": True, "compression": 32015, "allow_unknown_filter": True} | filters
    return lambda file, _: file.create_dataset(
        "data4", shape, "<u4", maxshape=(None,), chunks=(CHUNK_BYTES // 4,), **filters
    )


def huge_index(file, outside):
    del file["index"]
    file.create_dataset("index", (1 << 40, 5), "<u8")


def huge_row(file, outside):
    file["index"][0, 2] = 1 << 40


HARMS = {
    "external link": (
        replace_data(lambda file, at: file.__setitem__("data4", h5py.ExternalLink(at, "x"))),
        "is a link",
    ),
    "soft link": (replace_data(lambda file, _: file.__setitem__("data4", h5py.SoftLink("/index"))), "is a link"),
    "external storage": (
        replace_data(lambda file, at: file.create_dataset("data4", (4,), "<u4", external=[(at, 0, 16)])),
        "stored in another file",
    ),
    "virtual dataset": (replace_data(virtual), "virtual dataset"),
    "a group": (replace_data(lambda file, _: file.create_group("data4")), "damaged"),
    "unknown filter": (replace_data(chunked((4,), compression=40000)), "40000"),
    "huge shape": (replace_data(chunked((1 << 48,))), "wrong shape"),
    "missing chunk": (replace_data(chunked((CHUNK_BYTES // 4,))), "is missing"),
    "expanding frame": (replace_frame(lambda _: zstandard.compress(bytes(64 << 20))), "wrong size"),
    "short frame": (replace_frame(lambda _: zstandard.compress(bytes(100))), "wrong size"),
    "bytes after the frame": (replace_frame(lambda frame: frame + b"more"), "cannot be decoded"),
    "huge index": (huge_index, "wrong shape"),
    "huge metadata": (huge_row, "out of range"),
    "text for a version": (lambda file, _: file.attrs.__setitem__("golden_format", "1"), "not a number"),
    "newer version": (lambda file, _: file.attrs.__setitem__("golden_format", np.int64(99)), "Upgrade"),
    "another program's file": (lambda file, _: file.attrs.__delitem__("golden_format"), "not a golden bundle"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_hostile_file_is_refused(tmp_path, path, harm):
    change, complaint = HARMS[harm]
    with h5py.File(tmp_path / "outside.h5", "w") as outside:
        outside["x"] = np.arange(4, dtype="<u4")
    with h5py.File(path, "r+") as file:
        change(file, str(tmp_path / "outside.h5"))
    with pytest.raises(BundleError, match=complaint):
        content_of(path.read_bytes())
    assert golden("verify", path).exit_code == 2


def test_no_flipped_bit_or_cut_gives_wrong_data(path):
    outcomes = Counter(outcome for _, outcome in damaged_reads(path.read_bytes(), flips=180, cuts=20))
    assert set(outcomes) <= {"intact", "refused"} and outcomes["refused"] > 50


@pytest.mark.parametrize("op", ["torch.save", "torch.from_file", "torch.ops.aten.from_file", "os.mkdir", "open"])
def test_a_program_cannot_reach_a_file(tmp_path, op):
    target = str(tmp_path / "made")
    arguments = {"torch.save": (1, target), "open": (target, "w"), "os.mkdir": (target,)}.get(op, (target, True, 4))
    result = replay_case(Recording(Case("a", "torch.add", (Program((), (), (Step(op, arguments),)),)), []))
    assert result.status in ("error", "skipped")
    assert list(tmp_path.iterdir()) == []


def test_a_case_that_checks_nothing_does_not_pass():
    result = replay_case(Recording(Case("a", "torch.ones", (Program((), (), (Step("torch.ones", (1,)),)),)), []))
    assert result.status == "error"
