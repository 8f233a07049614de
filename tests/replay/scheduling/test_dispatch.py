"""Batches, overlap and timing, through real workers."""

import json

import torch

from goldenstore.replay.scheduling.batches import make_batches
from goldenstore.replay.scheduling.tickets import Ticket
from tests.support import golden, record_call, write, write_bundle

KERNELS = """
    import os, time, torch

    OUTPUT = torch.empty(100_000)

    def reusing(x):
        if x[0] == 3:
            os.abort()
        return torch.neg(x if x[0] != 5 else x + 1, out=OUTPUT)

    def unlucky(x):
        if x[0] == 40:
            os.abort()
        if x[0] == 120:
            time.sleep(600)
        return -x if x[0] != 39 else x

    def spoiling(x, spoilt=[]):
        if spoilt:
            os.abort()
        if x[0] == 33:
            spoilt.append(True)
        return -x

    def sleepy(x):
        time.sleep(0.01)
        return -x
"""


def test_batches_cover_every_case_once_and_start_with_the_largest():
    sizes = [100, 5 << 20, 200, 900 << 20, *[50] * 3000]
    tickets = [Ticket(n, "b.h5", n, str(n), "op", size, 1) for n, size in enumerate(sizes)]
    batches = list(make_batches(tickets, workers=4))
    assert [ticket.position for batch in batches for ticket in batch] == [3, 1, 0, 2, *range(4, len(sizes))]
    assert (len(batches[0]), len(batches[-1])) == (1, 1) and max(map(len, batches)) > 100


def test_overlapped_cases_keep_their_own_outputs_and_a_crash_its_own_case(tmp_path):
    cases = [record_call("torch.neg", torch.full((100_000,), float(n)), case_id=str(n)) for n in range(8)]
    kernel = f"torch.neg={write(tmp_path / 'k.py', KERNELS)}:reusing"
    outcome = golden(
        "replay", write_bundle(tmp_path / "b.h5", cases), "--device", "cpu", "--kernel", kernel, "--json", "-"
    )
    statuses = {case["id"]: case["status"] for case in json.loads(outcome.stdout)["cases"]}
    assert statuses == dict.fromkeys("01234567", "passed") | {"3": "crashed", "5": "failed"}


def test_replies_that_wait_for_each_other_outlast_a_crash_and_a_hang(tmp_path):
    cases = [record_call("torch.neg", torch.full((4,), float(n)), case_id=str(n)) for n in range(200)]
    kernel = f"torch.neg={write(tmp_path / 'k.py', KERNELS)}:unlucky"
    bundle = write_bundle(tmp_path / "b.h5", cases)
    outcome = golden("replay", bundle, "--device", "cpu", "--kernel", kernel, "--timeout", 3, "--json", "-")
    statuses = [(case["id"], case["status"]) for case in json.loads(outcome.stdout)["cases"]]
    unlucky = {39: "failed", 40: "crashed", 120: "crashed"}
    assert statuses == [(str(n), unlucky.get(n, "passed")) for n in range(200)]


def test_a_case_that_spoils_its_worker_is_not_run_again_and_again(tmp_path):
    cases = [record_call("torch.neg", torch.full((4,), float(n)), case_id=str(n)) for n in range(200)]
    kernel = f"torch.neg={write(tmp_path / 'k.py', KERNELS)}:spoiling"
    bundle = write_bundle(tmp_path / "b.h5", cases)
    summary = json.loads(golden("replay", bundle, "--device", "cpu", "--kernel", kernel, "--json", "-").stdout)[
        "summary"
    ]
    assert summary in ({"passed": 199, "crashed": 1}, {"passed": 198, "crashed": 2})


def test_device_time_is_reported_and_a_slowdown_is_shown(tmp_path):
    bundle = write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.ones(3))])
    kernel = f"torch.neg={write(tmp_path / 'k.py', KERNELS)}:sleepy"
    golden("replay", bundle, "--device", "cpu", "--kernel", kernel, "--time", "--json", tmp_path / "new.json")
    report = json.loads((tmp_path / "new.json").read_text())
    assert report["cases"][0]["device_seconds"] >= 0.01 and 0 < report["device_busy"] <= 1

    report["cases"][0]["device_seconds"] /= 2
    (tmp_path / "old.json").write_text(json.dumps(report))
    assert "1 slower" in golden("diff", tmp_path / "old.json", tmp_path / "new.json").stdout
