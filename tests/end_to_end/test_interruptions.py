"""Signals, a full disk and rivals, against real processes."""

import errno
import fcntl
import json
import os
import resource
import signal
import threading
import time
from pathlib import Path

import pytest
import torch

from goldenstore.bundle import Bundle
from goldenstore.errors import BundleError
from tests.support import golden, golden_process, record_call, record_source, write, write_bundle

# Stops at the third case for as long as the file `hold` exists, and logs each case that it is given.
STALLING = """
    import os, pathlib, time

    def neg(x):
        here = pathlib.Path(__file__).parent
        with (here / "calls").open("a") as calls:
            print(len(x), file=calls)
        while len(x) == 3 and (here / "hold").exists():
            (here / "pid.new").write_text(str(os.getpid()))
            (here / "pid.new").rename(here / "pid")
            time.sleep(0.1)
        return -x
"""
SUITE = """
    op: torch.neg
    reference: stalling.py:neg
    cases: [{name: n, matrix: {size: [1, 2, 3, 4]}, args: [{shape: [$size], uniform: [1, 2]}]}]
"""


@pytest.fixture
def suite(tmp_path):
    write(tmp_path / "stalling.py", STALLING)
    return write(tmp_path / "s.yaml", SUITE)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stalled_worker(folder):
    wait_until((folder / "pid").exists)
    return int((folder / "pid").read_text())


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_killed_recording_keeps_the_old_bundle_and_resumes(tmp_path, suite):
    whole = write_bundle(tmp_path / "whole.h5", record_source(suite))
    target = write_bundle(tmp_path / "b.h5", [record_call("torch.abs", torch.ones(1))])
    old = target.read_bytes()
    (tmp_path / "hold").touch()
    with golden_process("record", suite, "-o", target) as process:
        worker = stalled_worker(tmp_path)
        rival = golden("record", suite, "-o", target)
        process.kill()
    wait_until(lambda: not is_running(worker))
    assert (rival.exit_code, "another golden is writing" in rival.stderr) == (2, True)
    assert target.read_bytes() == old

    (tmp_path / "hold").unlink()
    (tmp_path / "calls").unlink()
    with next((tmp_path / "b.h5.partial").glob("*.journal")).open("ab") as journal:
        journal.write(b"half of a record that was being written")
    assert golden("record", suite, "-o", target, "--resume").exit_code == 0
    assert set((tmp_path / "calls").read_text().split()) == {"1", "2", "3", "4"}  # A user's reference may have changed.
    assert golden("diff", whole, target, "--strict").exit_code == 0
    assert not (tmp_path / "b.h5.partial").exists()


def test_an_interrupted_replay_still_reports(tmp_path, suite):
    bundle = write_bundle(tmp_path / "b.h5", record_source(suite))
    (tmp_path / "hold").touch()
    kernel = f"torch.neg={tmp_path / 'stalling.py'}:neg"
    with golden_process(
        "replay", bundle, "--device", "cpu", "--kernel", kernel, "--json", tmp_path / "r.json"
    ) as process:
        worker = stalled_worker(tmp_path)
        time.sleep(1)  # For the results that are on their way.
        process.send_signal(signal.SIGTERM)
        output = process.communicate()[0]
    report = json.loads((tmp_path / "r.json").read_text())
    assert (process.returncode, report["complete"], report["summary"]) == (130, False, {"passed": 2})
    assert "Traceback" not in output and not is_running(worker)


@pytest.mark.parametrize("room", [0, 3000, 100_000, 700_000])
def test_a_full_disk_gives_a_message_and_keeps_the_old_bundle(tmp_path, room):
    target = write_bundle(tmp_path / "b.h5", [record_call("torch.abs", torch.ones(1))])
    old, large = target.read_bytes(), record_call("torch.clone", torch.randint(1 << 62, (100_000,)))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        with pytest.raises(BundleError, match="cannot write"):
            write_bundle(target, [large])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (target.read_bytes(), list(tmp_path.iterdir())) == (old, [target])


def test_a_disk_error_that_only_an_early_sync_is_told_of_keeps_the_old_bundle(tmp_path, monkeypatch):
    target = write_bundle(tmp_path / "b.h5", [record_call("torch.abs", torch.ones(1))])
    old, large = target.read_bytes(), record_call("torch.clone", torch.randint(1 << 62, (2_000_000,)))
    errors = [OSError(errno.EIO, "Input/output error")]

    def fail_once(descriptor):
        if errors and threading.current_thread() is not threading.main_thread():
            raise errors.pop()

    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(BundleError, match="Input/output error"):
        write_bundle(target, [large])
    assert (target.read_bytes(), list(tmp_path.iterdir())) == (old, [target])


def test_reading_needs_no_lock(tmp_path):
    path = write_bundle(tmp_path / "b.h5", [record_call("torch.abs", torch.ones(1))])
    with path.open("rb") as rival:
        fcntl.flock(rival, fcntl.LOCK_EX)  # As HDF5 itself locks, so that any attempt of ours would fail.
        with Bundle(path) as bundle:
            assert len(bundle.read(0).blobs[0]) == 1
