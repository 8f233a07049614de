"""How many workers `golden record` starts when it is not told."""

import pytest

from goldenstore.recorders.drafting.draft import Plan
from goldenstore.recorders.pipeline import jobs, staffing
from goldenstore.workers import host_limits
from tests.support import golden, write

GIB = 1 << 30


def plans(count, input_bytes=1000):
    return [Plan(str(number), "op", list, input_bytes=input_bytes) for number in range(count)]


@pytest.mark.parametrize(
    ("listed", "memory", "workers"),
    [
        (plans(100), 64 * GIB, 8),
        (plans(3), 64 * GIB, 3),
        (plans(100), 4 * GIB, 3),
        (plans(100, GIB), 128 * GIB, 2),
        (plans(100) + plans(1, GIB), 64 * GIB, 8),
        (plans(100, GIB), GIB, 1),
    ],
)
def test_every_core_is_used_that_memory_allows(monkeypatch, listed, memory, workers):
    monkeypatch.setattr(staffing, "core_limit", lambda: 8)
    monkeypatch.setattr(staffing, "memory_limit", lambda: memory)
    assert staffing.most_workers(listed) == workers


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.mark.parametrize(
    ("count", "finished", "seconds", "wanted"),
    [(40, 0, 2.9, 1), (400, 390, 4, 1), (400, 40, 4, 12), (5, 0, 60, 5)],
    ids=["still importing", "nearly done", "much to do", "slow references"],
)
def test_workers_are_added_for_work_that_outlasts_their_start(monkeypatch, count, finished, seconds, wanted):
    monkeypatch.setattr(staffing, "time", clock := Clock())
    staff = staffing.Staffing(plans(count))
    clock.now = 3.0
    assert staff.wanted() == 1
    staff.note_ready_worker()
    for _ in range(finished):
        staff.note_finished_plan()
    clock.now += seconds
    assert staff.wanted() == wanted


def test_large_inputs_get_their_workers_at_once():
    assert staffing.Staffing(plans(20, GIB // 4)).wanted() == 20


@pytest.mark.parametrize(
    ("memberships", "files", "limits"),
    [
        ("0::/", {"memory.max": "max", "cpu.max": "max 100000"}, None),
        (
            "0::/pod/box",
            {"pod/memory.max": "4096", "pod/box/memory.max": "max", "pod/box/cpu.max": "150000 100000"},
            (4096, 2),
        ),
        (
            "4:memory:/docker/unseen\n1:cpu,cpuacct:/docker/unseen",
            {
                "memory/memory.limit_in_bytes": "8192",
                "cpu,cpuacct/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            (8192, 3),
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_the_limits_of_control_groups_count(tmp_path, monkeypatch, memberships, files, limits):
    monkeypatch.setattr(host_limits, "usable_cores", lambda: 64)
    monkeypatch.setattr(host_limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(host_limits, "_MEMBERSHIPS", tmp_path / "cgroup")
    host = (host_limits.memory_limit(), host_limits.core_limit())
    for name, text in {"cgroup": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (host_limits.memory_limit(), host_limits.core_limit()) == (limits or host)


def test_a_case_whose_worker_is_killed_beside_others_is_recorded_alone(tmp_path, monkeypatch):
    """The reference kills its worker once, as the system does for lack of memory."""
    monkeypatch.setattr(jobs, "most_workers", lambda plans: 2)
    monkeypatch.setattr(staffing, "_BYTES_WORTH_A_WORKER", 1)
    module = """
        import os, pathlib, signal
        def reference(x):
            killed = pathlib.Path(__file__).with_name("killed")
            if len(x) == 2 and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return -x
    """
    write(tmp_path / "mine.py", module)
    suite = """
        op: mine
        reference: mine.py:reference
        cases: [{name: n, matrix: {size: [1, 2]}, args: [{shape: [$size], dtype: float32, uniform: [1, 2]}]}]
    """
    outcome = golden("record", write(tmp_path / "suite.yaml", suite), "-o", tmp_path / "b.h5")
    assert (tmp_path / "killed").exists()
    assert outcome.exit_code == 0, outcome.output
    assert "2 recorded" in outcome.output
