"""Capturing a program of several processes, each of which costs an import of torch."""

import functools
import socket

from goldenstore.bundle import Bundle
from goldenstore.cli import capture as capture_command
from tests.support import golden, write

FAMILY = """
    import multiprocessing, os, subprocess, sys, torch
    assert "startup" not in os.environ.get("PYTHONPATH", "") + str(sys.path)
    if "RANK" in os.environ:
        torch.ones(2)
    else:
        torch.zeros(2)
        child = multiprocessing.get_context("fork").Process(target=torch.arange, args=[2])
        child.start(), child.join()
        subprocess.run([sys.executable, __file__], env={**os.environ, "RANK": "3"}, check=True)
"""


def test_each_process_gets_a_bundle_and_an_interrupted_capture_resumes(tmp_path, monkeypatch):
    script = write(tmp_path / "job.py", FAMILY)
    with monkeypatch.context() as patched:
        patched.setattr(capture_command, "record_spool", functools.partial(raise_, KeyboardInterrupt))
        interrupted = golden("capture", "-o", tmp_path / "run.h5", "--", script)
    assert (interrupted.exit_code, "--resume" in interrupted.output) == (130, True)
    script.unlink()
    assert golden("capture", "--resume", "-o", tmp_path / "run.h5").exit_code == 0
    ids = {}
    for path in tmp_path.iterdir():
        with Bundle(path) as bundle:
            ids[path.name] = [entry.id for entry in bundle.entries()]
    assert ids == {"run.h5": ["job/zeros-0"], "run.child1.h5": ["job/arange-0"], "run.rank3.h5": ["job/ones-0"]}
    assert golden("capture", "--resume", "-o", tmp_path / "run.h5").exit_code == 2


def raise_(error, *_):
    raise error


RANKS = """
    import torch, torch.distributed as dist
    dist.init_process_group("gloo")
    x = torch.full((3,), dist.get_rank() + 1.0)
    dist.all_reduce(x)
    x.exp()
    dist.destroy_process_group()
"""


def test_torchrun_gives_a_bundle_for_each_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    script = write(tmp_path / "job.py", RANKS)
    assert golden("capture", "--outputs", "-o", tmp_path / "run.h5", "--", *launcher, script).exit_code == 0
    assert sorted(path.name for path in tmp_path.glob("*.h5")) == ["run.rank0.h5", "run.rank1.h5"]
    outcome = golden("judge", tmp_path / "run.rank1.h5", "--strict")
    assert (outcome.exit_code, "2 passed" in outcome.output, "could not see" in outcome.output) == (0, True, True)
