"""A task's folder goes away however the task ends."""

import subprocess
import sys
import time

from goldenstore.cluster.scratch import scratch_folder

KILLED = """
import os, pathlib, signal, sys
from goldenstore.cluster.scratch import scratch_folder
with scratch_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "parcel.h5").touch()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_folder_of_a_killed_task_is_removed(tmp_path):
    folder = tmp_path / "a folder; with $odd words"
    assert subprocess.run([sys.executable, "-c", KILLED, folder]).returncode == -9
    deadline = time.monotonic() + 30
    while folder.exists():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_task_that_ended_well_leaves_the_next_ones_folder_alone(tmp_path):
    with scratch_folder(tmp_path / "task"):
        pass
    with scratch_folder(tmp_path / "task") as folder:
        time.sleep(1.5)  # Longer than a janitor waits before it removes a folder.
        assert folder.is_dir()
    assert not folder.exists()
