"""Cases of several ranks, on real processes that exchange real data."""

import pytest
import torch

from goldenstore.recorders.references import all_references
from goldenstore.recorders.references.atb.operations.collectives import _reduced
from goldenstore.recorders.references.atb.rules.row import Declared
from goldenstore.replay.atb.torch_route.collectives import COLLECTIVES
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.engine import replay
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.ranks.groups import Groups
from goldenstore.replay.scheduling.tickets import Ticket
from tests.recorders.references.atb.rows import drawn_rows, record_row, written_row
from tests.support import record_call, replay_case, write, write_bundle

# An input's length chooses what rank 1 does wrong.
FAULTS = ["sound", "wrong", "wrong-once", "raises", "dies", "hangs", "sound-again"]
KERNEL = f"""
    import os, time
    import torch.distributed as dist

    calls = []

    def all_reduce(x, *, rank, **params):
        fault = {FAULTS}[len(x) - 1] if rank == 1 else None
        calls.append(fault)
        if fault == "raises":
            raise ValueError("no such tiling")
        if fault == "dies":
            os._exit(7)
        if fault == "hangs":
            time.sleep(600)
        total = x.clone()
        dist.all_reduce(total)
        return total + (fault == "wrong" or (fault == "wrong-once" and calls.count(fault) == 1))
"""


def on_cpu(folder, recordings, **options):
    bundle = write_bundle(folder / "ranks.h5", recordings)
    report = replay([str(bundle)], ReplayOptions("cpu", references=all_references, **options))
    return {result.id: result for result in report.cases}


def all_reduce_row(length, **cells):
    return written_row("AllReduce", {"rank": 0, "rankSize": 2}, ("float32", [length]), **cells)


def test_exchanges_agree_with_the_references(tmp_path):
    names = [operation.removesuffix("Operation") for operation in COLLECTIVES]
    rows = [row for name in names for row in drawn_rows(name, 40 if name == "LinearParallel" else 8)]
    rows = [row for row in rows if row.params["rankSize"] == 2]
    assert {row.op for row in rows} == set(COLLECTIVES)
    assert {row.params.get("type", 0) for row in rows} == set(range(5))
    rows.append(all_reduce_row(3, name="accepted", expected="S:NO_ERROR"))
    wrong_output = (Declared("float32", (4,)),)
    rows.append(all_reduce_row(3, name="refused", outputs=wrong_output, expected="S:ERROR_INVALID_TENSOR_DIM"))
    results = on_cpu(tmp_path, map(record_row, rows), repeat=2)
    assert {name: result.reason for name, result in results.items() if result.status != "passed"} == {}
    assert len(results) == len(rows)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    kernels = {"atb.AllReduceOperation": f"{write(folder / 'kernel.py', KERNEL)}:all_reduce"}
    recordings = [record_row(all_reduce_row(length), fault) for length, fault in enumerate(FAULTS, 1)]
    return on_cpu(folder, recordings, kernels=kernels, repeat=3, timeout=4)


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        ("sound", "passed", ""),
        ("wrong", "failed", "rank 1: "),
        ("wrong-once", "flaky", "rank 1: wrong in 1 of 3 runs"),
        ("raises", "error", "rank 1: ValueError: no such tiling"),
        ("dies", "crashed", "rank 1: the process exited with status 7"),
        ("hangs", "crashed", "rank 1: timed out after 4 s"),
        ("sound-again", "passed", ""),
    ],
)
def test_a_faulty_rank_is_named_and_costs_one_case(faulty, fault, status, reason):
    result = faulty[fault]
    assert (result.status, result.reason[: len(reason)]) == (status, reason)
    assert "rank 0" not in result.reason


@pytest.mark.parametrize(
    ("device", "ranks", "reason"),
    [
        ("npu", 2, "needs 2 cards, and --device npu gives 1"),
        ("cpu", 1024, "needs 1024 ranks, and the CPU device runs at most 16"),
    ],
)
def test_too_many_ranks_are_a_skip(device, ranks, reason):
    groups = Groups([DeviceSpec(device)], ReplayOptions(device), print)
    ((_, result),) = groups.run([Ticket(0, "unread.h5", 0, "case", "op", 0, ranks)])
    assert (result.status, result.reason) == ("skipped", reason)


def test_a_retired_card_is_no_rank():
    cards = [DeviceSpec("npu", "0"), DeviceSpec("npu", "1")]
    groups = Groups(cards, ReplayOptions("npu:all"), print)
    ((_, result),) = groups.run([Ticket(0, "unread.h5", 0, "case", "op", 0, 2)], retired=cards[:1])
    assert (result.status, result.reason) == ("skipped", "needs 2 cards, and --device npu:all gives 1")


def test_a_ring_may_add_the_ranks_in_any_order():
    # In rank order every partial sum is small. In this order one is 4,000, where float16 counts in twos.
    parts = [torch.tensor([value], dtype=torch.float16) for value in (2000, -2000, 0.75, 2001, -2001, 0.25)]
    recording = record_call("ring.sum", parts, reference=lambda tensors: _reduced(tensors, "sum"))
    # The sum is 1 and an honest order may be out by more, so the case holds but cannot prove much.
    assert replay_case(recording, lambda x: x[0] + x[3] + x[2] + x[5] + x[1] + x[4]).status == "inconclusive"
    assert replay_case(recording, lambda x: x[0] + x[3] + x[2] + x[5] + x[1]).status == "failed"
