"""The operators that communicate: against their oracles, through the verdict, and on real processes."""

import json
import types

import pytest
import torch
import torch.distributed as dist

from goldenstore.errors import SourceError, Unsupported
from goldenstore.execution import groups
from goldenstore.execution.executor import Run
from goldenstore.execution.operators import Operators
from goldenstore.execution.trees import leaves
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.sources.suites.drafting import draft_case
from goldenstore.recorders.sources.suites.grammar import read_suite
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.cpu import CpuDevice
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from tests.recorders.references.torch_npu.calls import small_cases
from tests.recorders.references.torch_npu.ranks import rank_oracles
from tests.recorders.references.torch_npu.ranks.rank_calls import COLLECTIVES, calls_of, converted
from tests.recorders.references.torch_npu.test_fused import assert_agrees
from tests.support import golden, record_suite, write, write_bundle

ALL_REDUCE, REDUCE_SCATTER = "torch_npu.npu_mm_all_reduce_base", "torch_npu.npu_mm_reduce_scatter_base"
DISPATCH, COMBINE = "torch_npu.npu_moe_distribute_dispatch_v2", "torch_npu.npu_moe_distribute_combine_v2"


def case(op, name):
    return next(spec for spec in small_cases(op) if spec.name == name)


def statuses(spec, results):
    """Each rank's verdict, on a device whose operator returns `results` and whose other operators do nothing."""
    recording = record_draft(draft_case(spec, seed=0))
    found = []
    with CpuDevice(DeviceSpec("cpu")) as device:
        for rank, own in enumerate(results):
            kernels = {op: lambda *args, **kwargs: [None] * 7 for op in COLLECTIVES}
            kernels[spec.op] = lambda *args, own=own, **kwargs: own
            runner = CaseRunner(device, Operators(kernels, {}, device.operator), Judge(Judging()))
            found.append(runner.run(recording, rank).status)
    return found


@pytest.mark.parametrize("op", COLLECTIVES)
def test_reference_agrees_with_its_oracle(op):
    assert len(small_cases(op)) > 5
    for spec in small_cases(op):
        calls = calls_of(spec)
        wide = converted(calls, lambda x: x.double() if x.is_floating_point() else x)
        expected = getattr(rank_oracles, op.removeprefix("torch_npu."))(wide)
        for ours, theirs in zip(leaves(COLLECTIVES[op].function(calls)), leaves(expected), strict=True):
            roundoff = torch.finfo(ours.dtype).eps / 2 if ours.is_floating_point() else 0
            assert_agrees(ours, theirs, roundoff, spec.id)


def test_ranks_draw_their_own_data():
    first, second = calls_of(case(ALL_REDUCE, "plain"))
    assert not torch.equal(first.args[0], second.args[0])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 1, 0, 2), (2, 3, 1, 0)])
def test_a_sum_in_any_order_passes_and_a_lost_share_fails(order):
    spec = next(spec for spec in small_cases(ALL_REDUCE) if spec.id.endswith("bfloat16,ranks=4]"))
    calls = calls_of(spec)
    a, b, c, d = ((calls[rank].args[0].float() @ calls[rank].args[1].float()).bfloat16() for rank in order)
    unrounded = (a.float() + b + c + d).bfloat16()
    assert statuses(spec, [a + b + c + d, (a + b) + (c + d), unrounded, a + b + c]) == ["passed"] * 3 + ["failed"]


def rows_swapped(result):
    first, *others = leaves(result)
    first = first[[1, 0, *range(2, len(first))]]
    return (first, *others) if others else first


@pytest.mark.parametrize(
    ("op", "name"), [(REDUCE_SCATTER, "int8"), (DISPATCH, "plain"), (DISPATCH, "int8-smoothed"), (COMBINE, "masked")]
)
def test_two_rows_in_each_others_place_fail_on_that_rank_alone(op, name):
    spec = case(op, name)
    first, second = COLLECTIVES[op].function(calls_of(spec))
    assert statuses(spec, [first, rows_swapped(second)]) == ["passed", "failed"]


def test_what_dispatch_leaves_to_the_device_is_not_judged():
    spec = case(DISPATCH, "plain")
    results = []
    for rows, _, _, counts, *_ in COLLECTIVES[DISPATCH].function(calls_of(spec)):
        rows[counts[-1] :] = torch.nan
        results.append([rows, torch.ones(1), torch.ones(2), counts, torch.ones(3), torch.ones(4), torch.ones(5)])
    results[1][3] = results[1][3] + 1
    assert statuses(spec, results) == ["passed", "failed"]


@pytest.mark.parametrize(
    ("op", "place", "value", "message"),
    [
        (ALL_REDUCE, 2, "group_name_0", "must be a group"),
        (REDUCE_SCATTER, 3, 4, "world_size is 4, but 2 ranks"),
        (DISPATCH, 4, 0, "number the case's ranks"),
        (DISPATCH, 5, 8, "must agree"),
        (DISPATCH, 1, torch.zeros(4, 2, dtype=torch.int32), "an expert twice"),
        # The same number of tokens goes to each expert, but they are other tokens.
        (COMBINE, 1, torch.tensor([[5, 2], [3, 0], [0, 3], [2, 1]], dtype=torch.int32), "the same routing"),
    ],
)
def test_a_call_that_would_fail_or_hang_on_a_device_is_refused(op, place, value, message):
    calls = calls_of(case(op, "plain"))
    calls[1].args[place] = value
    with pytest.raises(RuntimeError, match=message):
        COLLECTIVES[op].function(calls)


def test_one_ranks_call_alone_is_skipped():
    args, kwargs = calls_of(case(ALL_REDUCE, "plain"))[0]
    with pytest.raises(Unsupported, match="all its ranks"):
        COLLECTIVES[ALL_REDUCE](*args, **kwargs)


def test_each_label_is_one_hccl_group_on_an_npu(monkeypatch):
    made = []

    def new_group(backend):
        made.append(backend)
        name = f"{backend}-{len(made)}"
        communicator = types.SimpleNamespace(get_hccl_comm_name=lambda rank: f"{name}-rank-{rank}")
        return types.SimpleNamespace(_get_backend=lambda device: communicator)

    class Card:
        type = "npu"

    monkeypatch.setattr(dist, "new_group", new_group)
    monkeypatch.setattr(dist, "get_rank", lambda: 1)
    run = Run([], Card())
    names = [run.value(groups.group_constant(label)) for label in ("experts", "tensors", "experts")]
    assert names == ["hccl-1-rank-1", "hccl-2-rank-1", "hccl-1-rank-1"]


def test_real_processes_pass_the_self_check_and_a_faulty_kernel_is_blamed(tmp_path):
    kernel = write(
        tmp_path / "kernel.py",
        """
        import torch.distributed as dist

        def run(x1, x2, hcom):
            total = x1.float() @ x2.float()
            dist.all_reduce(total)
            return (total * (1.02 if dist.get_rank() == 1 else 1)).to(x1.dtype)
        """,
    )
    specs = [case(op, "plain") for op in (ALL_REDUCE, REDUCE_SCATTER, DISPATCH, COMBINE)]
    bundle = write_bundle(tmp_path / "ranks.h5", [record_draft(draft_case(spec, seed=0)) for spec in specs])
    report = tmp_path / "report.json"
    golden("replay", bundle, "--device", "cpu", "--kernel", f"{ALL_REDUCE}={kernel}:run", "--json", report)
    results = {one["op"]: one for one in json.loads(report.read_text())["cases"]}
    assert [results[spec.op]["status"] for spec in specs] == ["failed", "passed", "passed", "passed"]
    assert results[ALL_REDUCE]["reason"].startswith("rank 1: ")


def test_a_generator_of_ones_own_is_a_reference_for_all_ranks(tmp_path):
    reference = write(tmp_path / "own.py", "def largest(x):\n    parts = yield x\n    return max(parts)\n")
    (recording,) = record_suite(f"""
        cases:
          - name: own
            op: my_lib.largest
            reference: {reference}:largest
            ranks: 3
            args: [{{by_rank: [{{values: [4]}}, {{values: [9]}}, {{values: [2]}}]}}]
        """)
    expected = [recording.blobs[program.values()[0].expected.data].tolist() for program in recording.case.programs]
    assert expected == [[9]] * 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("ranks: 1", "from 2 to"),
        ("before: {op: torch.neg}", "add 'ranks'"),
        ("ranks: 2, grad: true", "cannot have 'grad'"),
        ("ranks: 3, args: [{by_rank: [0, 1]}]", "each of the 3 ranks"),
        ("ranks: 2, args: [{result: 0}]", "the call before this one"),
        ("ranks: 2, args: [{group: 5}]", "takes a label"),
        ("ranks: 2, after: {args: [1]}", "needs 'op'"),
    ],
)
def test_a_mistake_in_the_keys_is_named(tmp_path, keys, message):
    with pytest.raises(SourceError, match=message):
        read_suite(write(tmp_path / "suite.yaml", f"cases: [{{name: one, op: torch.neg, {keys}}}]"))
