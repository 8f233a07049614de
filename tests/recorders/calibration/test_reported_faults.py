"""Kinds of kernel fault that people have reported: the right value of each, and the complaint that it draws."""

import itertools
import math

import pytest
import torch

from goldenstore.bundle import Bundle
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import load
from goldenstore.model.result import Report
from tests.support import record_call, record_suite, replay_case, write_bundle

INF, NAN = math.inf, math.nan
FLOATS = ["float16", "bfloat16", "float32"]


@pytest.fixture
def stored(tmp_path):
    """Takes a recording, or one case of a suite, through a bundle. The stock operator must pass it."""
    opened = []

    def through_a_bundle(case, passes=True):
        (recording,) = record_suite(f"cases:\n  - {{name: field, {case}}}") if isinstance(case, str) else [case]
        opened.append(Bundle(write_bundle(tmp_path / f"{len(opened)}.h5", [recording])))
        recording = opened[-1].read(0)
        assert not passes or outcome(recording) == ("passed", "")
        return recording

    yield through_a_bundle
    for bundle in opened:
        bundle.close()


def expected(recording):
    return [load(value.expected, recording.blobs).tolist() for value in recording.case.programs[0].values()]


def outcome(recording, kernel=None, **options):
    result = replay_case(recording, kernel, **options)
    return result.status, result.reason


def complaint(recording, kernel, **options):
    status, reason = outcome(recording, kernel, **options)
    assert status == "failed", reason
    return reason


def memory(tensor):
    return tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.element_size()], [1], 0)


def test_a_tail_block_is_caught_and_located(stored):
    values = (torch.arange(200) + 2 * (torch.arange(64) % 2)[:, None]).half()[None, None]
    queries, keys = torch.zeros(1, 2, 64, 200).half(), torch.ones(1, 1, 64, 200).half()
    case = stored(record_call("torch.nn.functional.scaled_dot_product_attention", queries, keys, values))
    torch.testing.assert_close(torch.tensor(expected(case)[0]).float(), torch.arange(1.0, 201).expand(1, 2, 64, 200))

    def whole_blocks_only(queries, keys, values):
        result = torch.zeros_like(queries)
        result[..., :192] = values[..., :192].float().mean(2, keepdim=True)
        return result

    assert "1,024 of 25,600 elements are out of tolerance, all in [:, :, :, 192:200]" in complaint(
        case, whole_blocks_only
    )


@pytest.mark.parametrize(
    ("spoil", "where"),
    [
        (lambda x: x.view(-1)[-13:], "the last 13 elements"),
        (lambda x: x[2, 3:5], "[2, 3:5]"),
        (lambda x: x.view(-1)[::7], None),
    ],
)
def test_mismatches_are_located_only_when_they_cluster(spoil, where):
    def kernel(x):
        result = x.exp()
        spoil(result).fill_(NAN)
        return result

    (finding,) = replay_case(record_call("torch.exp", torch.linspace(0, 1, 60).view(6, 10)), kernel).outputs
    assert (finding.problem, finding.figures.get("where")) == ("non-finite", where)


@pytest.mark.parametrize("dtype", FLOATS)
def test_an_operand_times_zero_is_ignored(stored, dtype):
    matrices = ["[[.nan, .inf], [-.inf, 1]]", "[[1, 2], [3, 4]]", "[[1, 0], [0, 1]]"]
    args = ", ".join(f"{{values: {values}, dtype: {dtype}}}" for values in matrices)
    case = stored(f"op: torch.addmm, args: [{args}], kwargs: {{beta: 0}}")
    assert expected(case) == [[[1, 2], [3, 4]]]
    assert "3 of 4 elements are wrong, with NaN" in complaint(case, lambda c, a, b, beta: beta * c + a @ b)
    assert outcome(case, lambda c, a, b, beta: a @ b + 0.25)[0] == "failed"


@pytest.mark.parametrize("form", ["out", "call"])
def test_outputs_left_unwritten_now_and_then_are_flaky(stored, form):
    ramp = f"{{shape: [64, 8], dtype: float32, values: {list(range(512))}}}"
    case = stored(f"op: torch.add, forms: [{form}], args: [{ramp}, 1]")
    assert sum(expected(case)[0], []) == list(range(1, 513))  # noqa: RUF017
    assert outcome(case, repeat=20) == ("passed", "")
    calls = itertools.count()

    def masked_store(x, step, out=None):
        out, call = torch.empty_like(x) if out is None else out, next(calls)
        rows = [row for row in range(64) if call not in (4, 9, 15) or row != call]
        out[rows] = x[rows] + step
        return out

    status, reason = outcome(case, masked_store, repeat=20)
    assert (status, reason[:22]) == ("flaky", "wrong in 3 of 20 runs:")


@pytest.mark.parametrize("format", [2, 29])
def test_a_requested_format_reaches_the_device_and_the_report(stored, format):
    weight = f"{{shape: [32, 1, 4], dtype: float16, values: {list(range(128))}, format: {format}}}"
    ones = "{shape: [1, 32, 4], dtype: float16, fill: 1}"
    case = stored(f"op: torch.nn.functional.conv1d, args: [{ones}, {weight}], kwargs: {{groups: 32}}")
    assert expected(case) == [[[[16 * channel + 6] for channel in range(32)]]]
    casts = []
    place(case.case.programs[0], case.blobs, cast=lambda x, number: casts.append((x.shape, number)) or x)
    assert casts == [((32, 1, 4), format)]
    assert "format" in replay_case(case).inputs[1]

    def reads_tiles_as_rows(x, weight, groups):
        padded = torch.nn.functional.pad(weight, (0, 12, 0, 15))
        return (x * padded.view(-1)[:128].view(32, 4)).sum(-1, keepdim=True)

    assert "out of tolerance" in complaint(case, reads_tiles_as_rows)


def test_the_strides_of_out_are_kept(stored):
    outs = [torch.full((6,), -7, dtype=dtype)[::2] for dtype in (torch.float32, torch.int64)]
    case = stored(record_call("torch.topk", torch.tensor([4.0, 9, 1, 6, 8]), 3, out=tuple(outs)))
    assert expected(case) == [[9, 8, 6], [1, 4, 3]]
    buffers = []

    def watched(x, k, out):
        result = torch.topk(x, k, out=out)
        buffers[:] = [memory(tensor).tolist() for tensor in out]
        return result

    assert outcome(case, watched) == ("passed", "")
    assert buffers == [[9, -7, 8, -7, 6, -7], [1, -7, 4, -7, 3, -7]]

    def dense(x, k, out):
        for target, result in zip(out, torch.topk(x, k), strict=True):
            memory(target)[:k] = result
        return out

    assert "wrote outside its output" in complaint(case, dense)


def test_a_host_scalar_keeps_its_offset(stored):
    scalar = "{values: 5, dtype: float32, offset: 2, host: true}"
    case = stored(f"op: torch.mul, args: [{{values: [1.0, 2.0]}}, {scalar}]")
    assert expected(case) == [[5, 10]]
    vector, scalar = place(case.case.programs[0], case.blobs, torch.device("meta")).views
    assert (vector.device.type, scalar.device.type, scalar.storage_offset()) == ("meta", "cpu", 2)

    case = stored(record_call("torch.mul", torch.tensor([1.0, 2]), torch.tensor([100.0, 3, 5])[2]))
    assert "actual 200, expected 10" in complaint(case, lambda x, scalar: x * memory(scalar)[0])


def test_a_promotion_that_must_be_refused(stored):
    call = "op: torch.add, args: [{values: [3, -5], dtype: int32}, 1.5]"
    case = stored(f"{call}, forms: [inplace], raises: {{type: RuntimeError}}")
    assert "nothing was raised" in complaint(case, lambda x, y: x + int(y))

    def too_late(x, y):
        x += int(y)
        raise RuntimeError("result type Float can't be cast")

    assert "changed an input" in complaint(case, too_late)
    case = stored(call)
    assert (expected(case), case.case.programs[0].values()[0].dtype) == ([[4.5, -3.5]], "float32")
    assert "dtype is int32, expected float32" in complaint(case, lambda x, y: x + int(y))


@pytest.mark.parametrize(("number", "dtype"), [("2", "int32"), ("2.0", "float32"), ("true", "int32")])
def test_a_scalar_keeps_its_type(stored, number, dtype):
    case = stored(f"op: torch.mul, args: [{{values: [3], dtype: int32}}, {number}]")
    assert case.case.programs[0].values()[0].dtype == dtype


def test_a_clobbered_input(stored):
    incoming, saved = torch.tensor([[1.0, 0, 0, 0]]).half(), torch.full((1, 4), 0.25).half()
    case = stored(record_call("torch._softmax_backward_data", incoming, saved, 1, torch.float16))
    assert expected(case) == [[[0.1875, -0.0625, -0.0625, -0.0625]]]
    seen = []

    def uses_its_input_as_scratch(incoming, saved, dim, dtype):
        seen.append(incoming.tolist())
        return saved * incoming.sub_((incoming * saved).sum(dim, keepdim=True))

    reason = complaint(case, uses_its_input_as_scratch, repeat=3)
    assert reason.startswith("input.0: the operator changed an input")
    assert seen[2:] == [[[1, 0, 0, 0]]] * 3  # The first two calls are unjudged, on disturbed data.


def whole_rows(target, source):
    target.as_strided((2, 32), target.stride()).fill_(1)
    return target


def test_a_write_between_the_rows_of_a_view(stored):
    view, ones = torch.full((2, 32), -7, dtype=torch.int8)[:, :18], torch.ones(2, 18, dtype=torch.int8)
    case = stored(record_call("torch.Tensor.copy_", view, ones))
    assert expected(case) == [[[1] * 18] * 2]
    assert "wrote outside its output (28 of 64 elements)" in complaint(case, whole_rows)


def test_a_write_past_a_plain_out_tensor_hits_guard_cells(stored):
    case = stored("op: torch.abs, forms: [out], args: [{shape: [2, 18], dtype: int8, fill: -1}]")

    def whole_blocks(x, out):
        return out.copy_(x.abs()) if out.is_contiguous() else whole_rows(out, x)

    assert "wrote outside its output" in complaint(case, whole_blocks)


def test_an_offset_past_int32_needs_no_stored_gaps(stored, tmp_path):
    target = "{shape: [3, 4], dtype: int8, fill: 0, strides: [1073741824, 1]}"
    args = f"[{target}, [{{values: [2], dtype: int32}}], {{values: [1, 2, 3, 4], dtype: int8}}]"
    case = stored(f"op: torch.Tensor.index_put_, args: {args}")
    assert expected(case) == [[[0] * 4, [0] * 4, [1, 2, 3, 4]]]
    assert (tmp_path / "0.h5").stat().st_size < 1 << 16

    def wraps(target, indices, values):
        start = int(indices[0] * target.stride(0)) % 2**31
        memory(target)[start : start + 4] = values
        return target

    assert "8 of 12 elements" in complaint(case, wraps)

    def needs_more(*args):
        raise RuntimeError("NPU out of memory. Tried to allocate 2.00 GiB")

    report = Report("replay", [replay_case(case, needs_more)])
    assert (report.summary, report.skips) == ({"skipped": 1}, {"not enough memory": 1})
    assert report.bad(strict=True)


@pytest.mark.parametrize(
    ("indices", "status"),
    [
        *((pair, "passed") for pair in itertools.permutations([0, 2, 3], 2)),
        *((pair, "failed") for pair in [(0, 0), (0, 1), (2, 5), (-3, 3)]),
    ],
)
def test_any_valid_choice_among_ties_passes(stored, indices, status):
    case = stored(record_call("torch.topk", torch.tensor([5.0, 2, 5, 5, 1]), 2))
    assert expected(case)[0] == [5, 5]
    assert outcome(case, lambda x, k: (torch.tensor([5.0, 5]), torch.tensor(indices)))[0] == status


@pytest.mark.parametrize(("stable", "status"), [(True, "failed"), (False, "passed")])
def test_only_a_stable_sort_has_one_order(stored, stable, status):
    case = stored(record_call("torch.sort", torch.tensor([5.0, 2, 5, 5, 1]), stable=stable))
    assert outcome(case, lambda x, stable: (x.sort().values, torch.tensor([4, 1, 3, 2, 0])))[0] == status


@pytest.mark.parametrize(("dtype", "stalled"), [(torch.float16, 2048), (torch.bfloat16, 256)])
def test_a_cpu_result_that_stalls_is_neither_expected_nor_tolerated(stored, dtype, stalled):
    gradients, rows = torch.ones(4096, 1, dtype=dtype), torch.zeros(4096, dtype=torch.int64)
    case = stored(record_call("torch.ops.aten.embedding_dense_backward", gradients, rows, 1, -1, False), passes=False)
    assert expected(case) == [[[4096]]]
    assert "cpu-inaccurate" in case.case.tags
    assert f"actual {stalled}, expected 4096" in complaint(case, None)
    assert outcome(case, lambda *_: torch.tensor([[4096]], dtype=dtype)) == ("passed", "")
    assert outcome(case, lambda *_: torch.tensor([[3840]], dtype=dtype))[0] == "failed"


def test_a_view_is_rebuilt_on_the_device_and_not_copied_there(stored):
    case = stored(record_call("torch.neg", torch.arange(24.0).view(4, 6)[1:, ::2]))
    (view,) = place(case.case.programs[0], case.blobs, torch.device("meta")).views
    assert (view.device.type, view.stride(), view.storage_offset()) == ("meta", (6, 2), 6)
