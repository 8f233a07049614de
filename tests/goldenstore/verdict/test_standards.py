"""The named standards give their sources' verdicts, wrong ones included."""

import math

import msgspec
import pytest
import torch

from goldenstore.errors import UsageError
from goldenstore.execution.tensors import dtype_name, store
from goldenstore.model.arguments import Output
from goldenstore.model.expectation import CoinFlip, Exact, Facts, Stated, Value
from goldenstore.verdict import STANDARDS, Context
from goldenstore.verdict.standards.atb_classes import atb_class
from goldenstore.verdict.standards.baseline import baseline_figures
from goldenstore.verdict.standards.tolerance import Tolerance
from goldenstore.verdict.wording import describe
from tests.support import record_source, replay_case, write

F16, BF16, F32, F64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
INF, NAN = math.inf, math.nan
NAMED = [name for name in STANDARDS.names() if name != "calibrated"]


def judge(standard, actual, expected, *, own=None, kind="float", reduction=1, stated=None, rule=None, **context):
    blobs = []
    own = expected.to(actual.dtype) if own is None else own
    value = Value(
        "output",
        Output(0),
        dtype_name(actual.dtype),
        store(expected, blobs),
        rule(blobs) if rule else Exact(),
        Stated(store(stated[0], blobs), *stated[1:]) if stated else None,
        Facts(kind, reduction, baseline_figures(own, expected)),
    )
    standard = STANDARDS.load(standard)() if isinstance(standard, str) else standard
    finding = standard.judge(actual, value, Context(blobs, **context))
    assert b"null" not in msgspec.json.encode(finding), "a figure that JSON cannot hold"
    assert finding.problem is None or f": {finding.problem}," not in describe(finding), "a problem with no wording"
    return finding


def verdict(*args, **kwargs):
    return {None: "pass", "msprobe-warning": "warning"}.get(judge(*args, **kwargs).problem, "fail")


def full(count, number, dtype=F64):
    return torch.full((count,), number, dtype=dtype)


def spoiled(tensor, count, number):
    tensor = tensor.clone()
    tensor[-count:] = number
    return tensor


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def causal_mask():
    mask = torch.full((64, 64), -INF).triu(1)
    return mask, mask.double()


def one_ulp_off():
    expected = (normal(4096).abs() + 1).to(BF16)
    actual = expected.clone()
    actual.view(torch.int16)[7] += 1
    return actual, expected.float()


def rounded(expected, dtype):
    return expected.to(dtype), expected


def blocked_matmul():
    left, right = normal(128, 4096), normal(4096, 128, seed=1)
    actual = sum(left[:, k : k + 128] @ right[k : k + 128] for k in range(0, 4096, 128))
    return actual, left.double() @ right.double(), {"own": left @ right, "op": "torch.mm", "reduction": 4096}


COLUMNS = ["torch-npu", "assert-close", "atb-old", "atb", "msprobe", "msprobe-dual", "mere-mare", "mixed"]
# A dash stands where the source gives no rule, or was not run.
OVERVIEW = {
    "fp16 tail zeroed": (
        lambda: (spoiled(full(100_000, 1, F16), 64, 0), full(100_000, 1, F32)),
        "pass fail pass fail pass fail fail fail",
    ),
    "fp32 tail zeroed": (
        lambda: (spoiled(full(100_000, 1, F32), 8, 0), full(100_000, 1)),
        "pass fail pass fail pass fail fail fail",
    ),
    "one inf": (
        lambda: (spoiled(full(100_000, 1, F32), 1, INF), full(100_000, 1)),
        "pass fail pass fail pass pass fail fail",
    ),
    "one NaN": (
        lambda: (spoiled(full(100_000, 1, F32), 1, NAN), full(100_000, 1)),
        "fail fail pass fail pass pass fail fail",
    ),
    "NaN for ones": (lambda: (full(1000, NAN, F32), full(1000, 1)), "fail fail fail fail fail pass fail fail"),
    "NaN for zeros": (lambda: (full(1000, NAN, F32), full(1000, 0)), "fail fail pass pass fail pass fail fail"),
    "inf of the wrong sign": (lambda: (full(1000, INF, F32), full(1000, -INF)), "fail fail pass pass fail pass - -"),
    "zeros for a uniform softmax": (
        lambda: (full(4096, 0, F16), full(4096, 1 / 4096, F32)),
        "pass fail pass pass fail fail fail pass",
    ),
    "twice a tiny value": (
        lambda: (full(1000, 2e-6, F32), full(1000, 1e-6)),
        "pass pass pass pass pass fail fail pass",
    ),
    "indices off by one": (
        lambda: (torch.arange(100_001, 101_001), torch.arange(100_000, 101_000)),
        "pass fail pass fail fail fail - -",
    ),
    "int8 minimum for zero": (
        lambda: (full(1000, -128, torch.int8), full(1000, 0, torch.int8)),
        "pass fail fail pass fail fail - -",
    ),
    "identical causal masks": (causal_mask, "fail pass pass pass fail pass - -"),
    "bf16 one ULP off": (one_ulp_off, "fail pass pass pass pass pass pass pass"),
    "bf16 correctly rounded": (
        lambda: rounded(torch.linspace(1, 101, 4096), BF16),
        "pass pass pass pass warning pass pass pass",
    ),
    "fp16 softmax correctly rounded": (
        lambda: rounded((2 * normal(4096)).softmax(0), F16),
        "pass pass pass pass pass pass fail pass",
    ),
    "fp32 blocked matmul": (blocked_matmul, "pass fail - pass pass pass fail pass"),
}


@pytest.mark.parametrize("row", OVERVIEW)
def test_the_published_tools_verdicts_are_reproduced(row):
    make, cells = OVERVIEW[row]
    actual, expected, *options = make()
    wanted = {name: cell for name, cell in zip(COLUMNS, cells.split(), strict=True) if cell != "-"}
    assert {name: verdict(name, actual, expected, **dict(*options)) for name in wanted} == wanted


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64, torch.complex64, torch.int32, torch.float8_e4m3fn])
def test_assert_close_agrees_with_torch(dtype):
    seen = set()
    for exponent in range(30):
        expected = (normal(50, seed=exponent) * 20).to(dtype)
        wide = expected.to(torch.complex128 if dtype.is_complex else F64)
        actual = (wide * (1 + 0.5**exponent * 0.99 * (exponent < 29))).to(dtype)
        try:
            torch.testing.assert_close(actual, expected)
            theirs = "pass"
        except AssertionError:
            theirs = "fail"
        assert verdict("assert-close", actual, expected) == theirs
        seen.add(theirs)
    assert seen == {"pass", "fail"}


def ints(numbers, dtype):
    return torch.tensor(numbers, dtype=dtype)


def floats(*numbers, dtype=F32):
    return torch.tensor(numbers, dtype=dtype)


SPLIT = torch.cat([full(500, 1e-6), full(500, 1e4)])
LINEAR = {"op": "atb.LinearOperation"}
QUIRKS = [
    ("torch-npu", ints([0], torch.int32), ints([-(2**31)], torch.int32), {}, "pass"),
    ("torch-npu", full(9, 0, BF16), full(9, 1 / 4096), {}, "pass"),
    ("torch-npu", full(9, 1 + 5e-5), full(9, 1), {}, "pass"),
    ("torch-npu", floats(1, INF), floats(1, INF), {}, "fail"),
    ("torch-npu", floats(1, NAN), floats(1, NAN), {}, "pass"),
    ("torch-npu", floats(1, NAN, dtype=BF16), floats(1, NAN), {}, "fail"),
    ("torch-npu", torch.tensor(NAN), torch.tensor(NAN), {}, "fail"),
    ("torch-npu", floats(1, dtype=torch.complex64), floats(1, dtype=torch.complex64), {}, "fail"),
    ("torch-npu", (SPLIT + torch.cat([full(500, 1e-6), full(500, 0.01)])).float(), SPLIT, {}, "fail"),
    ("torch-npu", spoiled(full(1000, 1, F16), 1, 9), full(1000, 1), {}, "pass"),
    ("torch-npu", spoiled(full(1000, 1, F16), 2, 9), full(1000, 1), {}, "fail"),
    # An imported test's own expected value, dtype and tolerances decide.
    ("torch-npu", spoiled(full(1000, 1, F32), 100, 1e6), full(1000, 1), {"stated": (full(1000, 1, F32), 0.1)}, "pass"),
    ("torch-npu", spoiled(full(1000, 1, F32), 101, 1e6), full(1000, 1), {"stated": (full(1000, 1, F32), 0.1)}, "fail"),
    ("torch-npu", full(9, 1, F32), full(9, 1), {"stated": (full(9, 2, F32),)}, "fail"),
    ("torch-npu", full(9, 1.004, F16), full(9, 1), {"stated": (full(9, 1, F16), 0.1)}, "fail"),
    ("torch-npu", full(9, 1.004, F16), full(9, 1), {"stated": (full(9, 1, F16), None, 0.005)}, "pass"),
    ("torch-npu", full(9, 1.0003, F16), full(9, 1.0003), {"stated": (full(9, 1.0003, F32),)}, "fail"),
    ("assert-close", floats(NAN), floats(NAN), {}, "fail"),
    ("assert-close", full(9, 1 + 2**-6, BF16), full(9, 1), {}, "pass"),
    ("atb", floats(NAN, INF), floats(0, 0), {"op": "atb.ConcatOperation"}, "pass"),
    ("atb", floats(1 + 2**-20), floats(1), {"op": "atb.ConcatOperation"}, "fail"),
    ("atb", full(9, 1 + 3 * 2**-10, F16), full(9, 1), {}, "pass"),
    ("atb", full(9, 1 + 3 * 2**-10, F16), full(9, 1), {"op": "atb.SelfAttentionOperation"}, "fail"),
    ("atb", ints([127], torch.int8), ints([-128], torch.int8), {"kind": "quantise"}, "pass"),
    ("atb", ints([5], torch.int8), ints([3], torch.int8), {"kind": "quantise"}, "fail"),
    ("atb", ints([4], torch.int8), ints([3], torch.int8), LINEAR, "fail"),
    ("atb", floats(1 + 2**-10), floats(1), LINEAR | {"reduction": 2047}, "fail"),
    ("atb", floats(1 + 2**-10), floats(1), LINEAR | {"reduction": 2048}, "pass"),
    ("atb", floats(1 + 2**-10), floats(1), {"op": "atb.LinearParallelOperation", "reduction": 1024}, "pass"),
    ("atb", floats(1 + 2**-10), floats(1), {"op": "atb.CumsumOperation", "reduction": 2048}, "fail"),
    ("atb", floats(1 + 2**-9), floats(1), LINEAR | {"reduction": 16384}, "pass"),
    ("atb", floats(1.125, dtype=torch.float8_e4m3fn), floats(1), {}, "pass"),
    ("atb", floats(1.25, dtype=torch.float8_e4m3fn), floats(1), {}, "fail"),
    ("atb-old", full(9, 4, torch.int8), full(9, 3, torch.int8), {}, "pass"),
    ("atb-old", full(9, 2, torch.uint8), full(9, 3, torch.uint8), {}, "pass"),
    ("atb-old", spoiled(full(1000, 1, BF16), 4, 9), full(1000, 1), {}, "pass"),
    ("atb-old", spoiled(full(1000, 1, BF16), 5, 9), full(1000, 1), {}, "fail"),
    # 99.9899...% would round up to the mark, but is cut.
    ("atb-old", spoiled(full(9999, 1, F32), 1, 9), full(9999, 1), {}, "fail"),
    ("msprobe", floats(1, NAN), floats(1, NAN), {}, "fail"),
    ("msprobe", floats(1, dtype=torch.complex64), floats(1, dtype=torch.complex64), {}, "fail"),
    ("msprobe", floats(1e-4, -1e-4), floats(1e-4, 1e-4), {}, "fail"),
    ("msprobe", floats(-1e-4), floats(1e-4), {}, "pass"),
    ("msprobe", full(9, 100.05, F32), full(9, 100), {}, "warning"),
    ("msprobe", full(9, 100.2, F32), full(9, 100), {}, "fail"),
    ("msprobe", ints([4], torch.int8), ints([3], torch.int8), {"op": "torch_npu.npu_dynamic_quant"}, "pass"),
    ("msprobe", ints([4], torch.int8), ints([3], torch.int8), {"op": "torch_npu.npu_quantize"}, "fail"),
    ("msprobe-dual", full(9, 1.0001, F32), full(9, 1), {}, "pass"),
    ("msprobe-dual", full(9, 1.0001, F32), full(9, 1), {"op": "torch.ops.aten.mm.default"}, "fail"),
    ("mere-mare", spoiled(full(99, 1, F32), 1, 1 + 9 * 2**-13), full(99, 1), {}, "pass"),
    ("mere-mare", spoiled(full(99, 1, F32), 1, 1 + 11 * 2**-13), full(99, 1), {}, "fail"),
    ("mere-mare", full(9, 1.005, F16), full(9, 1), {}, "fail"),
    ("mixed", spoiled(full(100, 1, F16), 1, 1.09), full(100, 1), {}, "pass"),
    ("mixed", spoiled(full(100, 1, F16), 2, 1.09), full(100, 1), {}, "fail"),
    ("mixed", spoiled(full(100, 1, F16), 1, 1.11), full(100, 1), {}, "fail"),
    ("mixed", spoiled(full(100, 1024, F16), 1, 1056), full(100, 1024), {}, "pass"),
    ("mixed", spoiled(full(100, 1024, F16), 1, 1057), full(100, 1024), {}, "fail"),
    ("dual-l0", full(9, NAN, F32), full(9, 1), {}, "fail"),
    ("dual-l2", spoiled(full(99, 0, F32), 2, 1e6), full(99, 0), {}, "pass"),
    ("dual-l0", spoiled(full(99, 0, F32), 3, 1e-8), full(99, 0), {}, "fail"),
    ("dual-l0", floats(1 + 2**-23), floats(1), {"kind": "move"}, "fail"),
    ("dual-l2", ints([4], torch.int8), ints([3], torch.int8), {"kind": "quantise"}, "pass"),
    ("dual-l0", ints([4], torch.int8), ints([3], torch.int8), {"kind": "integer"}, "fail"),
    ("exact", floats(1 + 2**-23), floats(1), {}, "fail"),
    ("exact", floats(0.1, NAN, dtype=F16), floats(0.1, NAN), {}, "pass"),
    ("exact", floats(-0.0), floats(0), {"rule": lambda _: Exact(signed_zeros=True)}, "fail"),
]


@pytest.mark.parametrize(("standard", "actual", "expected", "options", "wanted"), QUIRKS)
def test_quirks_and_limits(standard, actual, expected, options, wanted):
    assert verdict(standard, actual, expected, **options) == wanted


@pytest.mark.parametrize(
    ("mean", "largest", "wanted"),
    [(1.1, 1.9, "PPP"), (1.4, 1.4, "PPF"), (1.9, 1.9, "PFF"), (2.1, 2.1, "FFF"), (1, 4, "PPF"),
     (1, 9, "PFF"), (1, 11, "FFF")],
)  # fmt: skip
def test_dual_levels_bound_the_ratio_to_the_second_implementation(mean, largest, wanted):
    actual, own = spoiled(full(1000, 1 + mean * 1e-3, F32), 1, 1 + largest * 1e-3), full(1000, 1.001, F32)
    assert "".join(verdict(f"dual-l{n}", actual, full(1000, 1), own=own)[0].upper() for n in range(3)) == wanted


def test_baseline_figures_match_a_plain_loop():
    expected = torch.cat([normal(40_000).double(), floats(INF, NAN, 2**-11, 0, dtype=F64)])
    own = (expected + normal(40_004, seed=1) * 1e-3).half()
    pairs = [(abs(a - g), abs(g)) for a, g in zip(own.tolist(), expected.tolist(), strict=True) if math.isfinite(g)]
    ordinary = [(error, size) for error, size in pairs if size >= 2**-11]
    figures = baseline_figures(own, expected)
    assert {name: figures[name] for name in ("mare", "mere", "rmse", "small")} == pytest.approx(
        {
            "mare": max(error / (size + 1e-7) for error, size in ordinary),
            "mere": sum(error / (size + 1e-7) for error, size in ordinary) / len(ordinary),
            "rmse": math.sqrt(sum(error**2 for error, _ in ordinary) / len(ordinary)),
            "small": sum(size < 2**-11 and error > 2**-16 for error, size in pairs),
        },
        rel=1e-5,
    )


@pytest.mark.parametrize("standard", NAMED)
def test_every_standard_takes_every_dtype_and_shape(standard):
    dtypes = [
        F16,
        BF16,
        F32,
        F64,
        torch.complex64,
        torch.float8_e5m2,
        torch.bool,
        torch.uint8,
        torch.uint16,
        torch.int64,
    ]
    for dtype in dtypes:
        for shape in [(), (0, 3), (2, 3)]:
            right = torch.full(shape, 48.0).to(dtype)
            assert judge(standard, right, right).problem in (None, "no-rule")
            if right.numel() and (standard, shape) != ("msprobe-dual", ()):
                assert verdict(standard, torch.zeros(shape).to(dtype), right) == "fail", (dtype, shape)
    assert judge(standard, torch.ones(4, 8), torch.ones(1, 8)).problem == "shape"


@pytest.mark.parametrize("standard", NAMED)
def test_unspecified_elements_are_not_judged(standard):
    def rule(blobs):
        return Exact(unspecified=store(torch.tensor([False, True]), blobs))

    assert verdict(standard, floats(1, 77), floats(1, 2), rule=rule) == "pass"
    assert verdict(standard, floats(77, 2), floats(1, 2), rule=rule) == "fail"


@pytest.mark.parametrize("standard", ["mere-mare", "mixed", "dual-l1", "exact", Tolerance(1e-3, 0)])
def test_a_saturating_chip_may_give_its_largest_number_for_infinity(standard):
    expected, saturated = floats(1, INF, -INF), floats(1, 65504, -65504, dtype=F16)
    assert verdict(standard, saturated, expected, saturates=True) == "pass"
    assert verdict(standard, saturated, expected) == "fail"
    assert verdict(standard, saturated.abs(), expected, saturates=True) == "fail"


def test_msprobe_sees_only_the_share_of_zeros_in_dropout():
    def rule(blobs):
        return CoinFlip(*(store(x, blobs) for x in (torch.zeros(200), torch.zeros(200), torch.tensor(0.5))))

    options = {"rule": rule, "op": "torch.nn.functional.dropout"}
    assert verdict("msprobe", spoiled(full(200, 9, F32), 119, 0), full(200, 2), **options) == "pass"
    assert verdict("msprobe", spoiled(full(200, 2, F32), 121, 0), full(200, 2), **options) == "fail"


def test_the_worst_element_is_found_past_the_first_block():
    actual = torch.ones(3, 100_000)
    actual[0, 1], actual[2, 99_998] = 2, 5
    finding = judge(Tolerance(0.25, 0.5), actual, torch.ones(3, 100_000))
    assert describe(finding) == (
        "output: 2 of 300,000 elements are out of tolerance; "
        "worst at [2, 99998]: actual 5, expected 1, permitted error 0.75"
    )


def test_tolerance():
    assert verdict(Tolerance(0.1, 1), floats(12, NAN, INF), floats(10, NAN, INF)) == "pass"
    assert verdict(Tolerance(0.1, 1), floats(12.01), floats(10)) == "fail"
    assert verdict(Tolerance(0.1, 1), floats(1), floats(INF)) == "fail"
    assert verdict(Tolerance(None, 0.5), ints([2**60 + 1], torch.int64), ints([2**60], torch.int64)) == "fail"
    assert verdict(Tolerance(0, 1), ints([127], torch.int8), ints([-128], torch.int8)) == "fail"
    for bad in (-1, NAN, INF):
        with pytest.raises(UsageError, match="--atol"):
            Tolerance(0, bad)


@pytest.mark.parametrize(
    ("operation", "parameters", "wanted"),
    [
        ("Activation", {"activationType": 2}, "COMPUTE_FLOAT"),
        ("Activation", {"activationType": 4}, "VECTOR_FUSION"),
        ("Elewise", {"elewiseType": 1}, "CAST"),
        ("Elewise", {"elewiseType": 17}, "COMPUTE_QUANT"),
        ("Reduce", {"reduceType": 1}, "MOVE"),
        ("LayerNorm", {"layerType": 1, "normParam": {"quantType": 0}}, "COMPUTE_FLOAT"),
        ("LayerNorm", {"layerType": 3, "normParam": {"quantType": 2}}, "VECTOR_FUSION"),
        ("RmsNorm", {"layerType": 2, "preNormParam": {"quantType": 2}}, "COMPUTE_QUANT"),
    ],
)
def test_an_atb_class_can_depend_on_parameters(operation, parameters, wanted):
    assert atb_class(operation, parameters) == wanted


@pytest.mark.parametrize(("activation", "status"), [(2, "passed"), (4, "failed")])
def test_a_recorded_atb_row_is_judged_in_its_own_class(tmp_path, activation, status):
    """An error of 1.5 * 2^-9 is within GELU's class, and outside swish's."""
    rows = f"""\
    CaseNum|CaseName|OpName|OpParam|InNum|InDType|InFormat|InShape|OutNum|OutDType|OutFormat|OutShape|DataGenType|DataGenRange|ExpectedError
    1|a|ActivationOperation|{{"activationType":{activation}}}|1|float16|nd|4,8|1|float16|nd|4,8|random|-1,1|NO_ERROR
    """
    (recording,) = record_source(write(tmp_path / "rows.csv", rows))
    function = torch.nn.functional.gelu if activation == 2 else torch.nn.functional.silu
    result = replay_case(recording, lambda x, **_: function(x) + 1.5 * 2**-9, standards=["atb", "calibrated"])
    assert (result.status, result.standards["calibrated"]) == (status, False)
