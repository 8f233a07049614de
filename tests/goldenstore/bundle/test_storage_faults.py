"""Ways in which people have lost test data in files: what must come back, or be refused."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch

from goldenstore.bundle import Bundle
from goldenstore.bundle.layout import DATA_STREAM, STREAMS
from goldenstore.errors import BundleError
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import load, same_bits
from tests.support import ROOT, record_call, record_suite, replay_case, write_bundle


def round_trip(tmp_path, recording):
    """The inputs and expected outputs, as read back."""
    with Bundle(write_bundle(tmp_path / "b.h5", [recording])) as bundle:
        read = bundle.read(0)
        assert replay_case(read).status == "passed"
        (program,) = read.case.programs
        return place(program, read.blobs).views, [load(value.expected, read.blobs) for value in program.values()]


def read_everything(path):
    with Bundle(path) as bundle:
        return [blob.tobytes() for number in range(len(bundle)) for blob in bundle.read(number).blobs]


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, **options)


def test_inputs_are_stored_bytes_and_not_a_seed(tmp_path, monkeypatch):
    (recording,) = record_suite("cases: [{name: n, op: torch.neg, args: [{shape: [4096], normal: [0, 1]}]}]")
    (drawn,) = place(recording.case.programs[0], recording.blobs).views
    for module, name in [(np.random, "Generator"), (np.random, "default_rng"), (torch, "randn"), (torch, "normal")]:
        monkeypatch.delattr(module, name)
    (read,), _ = round_trip(tmp_path, recording)
    assert same_bits(read, drawn)


def test_bfloat16_keeps_its_type_and_every_bit_pattern(tmp_path):
    (read,), _ = round_trip(tmp_path, record_call("torch.clone", torch.tensor([1, -2.5, 2.0**100]).bfloat16()))
    assert (read.dtype, [bits & 0xFFFF for bits in read.view(torch.int16).tolist()]) == (
        torch.bfloat16,
        [0x3F80, 0xC020, 0x7180],
    )
    every = torch.arange(-32768, 32768).short().view(torch.bfloat16)
    (read,), _ = round_trip(tmp_path, record_call("torch.clone", every))
    assert same_bits(read, every)


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (2, 0, 1)])
def test_scalars_and_empty_tensors_keep_their_shape(tmp_path, shape):
    (read,), (expected,) = round_trip(tmp_path, record_call("torch.mul", torch.full(shape, 3.0), 2))
    assert read.shape == shape
    assert expected.tolist() == torch.full(shape, 6.0).tolist() and expected.shape == shape


def test_a_killed_writer_leaves_nothing_that_counts_as_a_bundle(tmp_path):
    path = write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.rand(200_000))])
    before = path.read_bytes()
    killed = python(f"""
import os, pathlib, signal
from goldenstore.bundle import Bundle, BundleWriter, Manifest
path = pathlib.Path({str(path)!r})
with Bundle(path) as old, BundleWriter.create(path, Manifest()) as writer:
    for _ in range(3):
        writer.add(old.read(0))
    writer._file.flush()
    os.kill(os.getpid(), signal.SIGKILL)
""")
    assert killed.returncode == -9, killed.stderr
    assert path.read_bytes() == before
    (partial,) = (file for file in tmp_path.rglob("*") if file.is_file() and file != path)
    assert partial.stat().st_size > 500_000
    with pytest.raises(BundleError):
        read_everything(partial)


def test_reading_needs_no_hdf5_plugin(tmp_path):
    path = write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.zeros(4096))])
    read = python(f"""
import sys, h5py
from goldenstore.bundle import Bundle
blob = Bundle({str(path)!r}).read(0).blobs[0]
print(h5py.h5z.filter_avail(32015), "hdf5plugin" in sys.modules, blob.size, blob.any())
""", env={"HDF5_PLUGIN_PRELOAD": "::"})  # fmt: skip
    assert read.stdout.split() == ["False", "False", "4096", "False"], read.stderr


def unknown_filter(file, name, scratch):
    file.create_dataset(name, (4,), "u1", chunks=(4,), compression=32099, allow_unknown_filter=True)


def external_storage(file, name, scratch):
    scratch.write_bytes(bytes([1, 2, 3, 4]))
    file.create_dataset(name, (4,), "u1", external=[(str(scratch), 0, 4)])


def external_link(file, name, scratch):
    with h5py.File(scratch, "w") as other:
        other["data"] = np.array([1, 2, 3, 4], "u1")
    file[name] = h5py.ExternalLink(str(scratch), "data")


def soft_link_to_one(file, name, scratch):
    external_link(file, "hidden", scratch)
    file[name] = h5py.SoftLink("/hidden")


def virtual_dataset(file, name, scratch):
    external_link(file, "hidden", scratch)
    layout = h5py.VirtualLayout((4,), "u1")
    layout[:] = h5py.VirtualSource(str(scratch), "data", (4,))
    file.create_virtual_dataset(name, layout)


def petabyte(file, name, scratch):
    options = {"shuffle": True, "compression": 32015, "allow_unknown_filter": True}
    file.create_dataset(name, (1 << 50,), "u1", chunks=(1 << 20,), **options)


@pytest.mark.parametrize(
    ("replacement", "complaint"),
    [
        (unknown_filter, r"uses the filters \[32099\]"),
        (external_storage, "is stored in another file"),
        (external_link, "is a link"),
        (soft_link_to_one, "is a link"),
        (virtual_dataset, "is a virtual dataset"),
        (petabyte, "has the wrong shape"),
    ],
)
def test_a_dataset_that_leads_elsewhere_is_refused_by_name(tmp_path, replacement, complaint):
    path = write_bundle(tmp_path / "b.h5", [record_call("torch.clone", torch.tensor([1, 2, 3, 4], dtype=torch.uint8))])
    assert bytes([1, 2, 3, 4]) in read_everything(path)
    name, _ = STREAMS[DATA_STREAM[1]]
    with h5py.File(path, "r+") as file:
        del file[name]
        replacement(file, name, tmp_path / "scratch")
    with pytest.raises(BundleError, match=complaint):
        read_everything(path)


def test_channels_last_and_overlapping_slices_survive(tmp_path):
    image = torch.arange(8.0).view(1, 2, 2, 2).contiguous(memory_format=torch.channels_last)
    (read,), _ = round_trip(tmp_path, record_call("torch.neg", image))
    assert (read.stride(), read.tolist()) == ((8, 1, 4, 2), image.tolist())

    buffer = torch.arange(6.0)
    (first, second), (total,) = round_trip(tmp_path, record_call("torch.add", buffer[:4], buffer[2:]))
    assert total.tolist() == [2, 4, 6, 8]
    first[2] = 99
    assert (second.storage_offset(), second[0]) == (2, 99)
    (lone,), _ = round_trip(tmp_path, record_call("torch.neg", buffer[2:5]))
    assert (lone.storage_offset(), lone.tolist()) == (2, [2, 3, 4])
