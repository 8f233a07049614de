"""The float8, MX and int4 modes: sound kernels pass, faulty ones fail, and malformed calls are refused."""

import inspect
from pathlib import Path

import pytest
import torch

from goldenstore.errors import Unsupported
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.references.maths import microscaling
from goldenstore.recorders.sources.suites.drafting import draft_case
from goldenstore.recorders.sources.suites.grammar import read_suite
from tests.recorders.references.torch_npu.calls import FUSED, call_maker, small_cases
from tests.recorders.references.torch_npu.oracles import ORACLES
from tests.recorders.references.torch_npu.oracles.numbers import nineteen_bits
from tests.recorders.references.torch_npu.test_fused import check
from tests.recorders.references.torch_npu.test_microscaling import VALUES
from tests.support import replay_case


def case(name):
    """The first small case whose id starts so, but for `npu_`."""
    return next(
        spec for spec in small_cases(f"torch_npu.npu_{name.split('/')[0]}") if spec.id.startswith(f"npu_{name}")
    )


def with_changes(op, changes):
    """The reference, called with some arguments replaced or passed through a function."""

    def kernel(*args, **kwargs):
        given = inspect.signature(FUSED[op]).bind(*args, **kwargs).arguments
        return FUSED[op](**given | {key: new(given[key]) if callable(new) else new for key, new in changes.items()})

    return kernel


def status(spec, kernel):
    return replay_case(record_draft(draft_case(spec, seed=0)), kernel).status


def each(change):
    return lambda tensors: [change(tensor) for tensor in tensors]


def swapped_nibbles(x):
    return x >> 4 | x << 4


def swapped_pairs(scale):
    return torch.empty_like(scale).copy_(scale.view(torch.uint8).flip(-1).view(scale.dtype))


@pytest.mark.parametrize(
    "spec", read_suite(Path(__file__).with_name("modes_without_suites.yaml")), ids=lambda x: x.name
)
def test_a_mode_without_a_suite_agrees_with_its_oracle(spec):
    check(FUSED[spec.op], ORACLES[spec.op], spec)


@pytest.mark.parametrize(
    ("element", "round_mode", "round_scale_up"),
    [(element, "rint", up) for element in (microscaling.E4M3, microscaling.E5M2) for up in (False, True)]
    + [(element, mode, False) for element in microscaling.FLOAT4_MAGNITUDES for mode in ("rint", "round", "floor")],
)
def test_the_two_mx_encoders_give_the_same_bytes(element, round_mode, round_scale_up):
    codes, scales = microscaling.encode(VALUES, element, round_mode, round_scale_up)
    values, pairs = microscaling.quantise_computed(VALUES, element, round_mode, round_scale_up)
    assert torch.equal(values.view(torch.uint8), microscaling.stored(codes, element).view(torch.uint8))
    assert pairs.flatten(1).tolist() == [[scale, 0] for scale in scales.tolist()]


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("quantize/float8", {"zero_points": None}),
        ("dynamic_quant/other-scales", {"smooth_scales": None}),
        ("dynamic_quant_asymmetric/float8", {"input": lambda x: x + 0.05}),
        ("dynamic_block_quant/float8[dtype=float16,block=weights", {"x": lambda x: x.roll(8, -1)}),
        ("convert_weight_to_int4pack/float4", {"weight": torch.round}),
        ("anti_mx_quant/float4", {"src_type": 297}),
        ("rms_norm_dynamic_mx_quant/awkward", {"epsilon": 1e-6}),
        ("rms_norm_dynamic_mx_quant/awkward[types=float16,type=e5m2", {"scale_alg": 0}),
        ("add_rms_norm_dynamic_mx_quant/awkward[types=bfloat16,type=e1m2", {"round_mode": "rint"}),
        ("swiglu_mx_quant/clamped", {"clamp_limit": 4.5}),
        ("swiglu_mx_quant/groups", {"activate_left": False}),
        ("kronecker_quant/int4[dtype=bfloat16,clip=0.75", {"clip_ratio": 0.77}),
        ("kronecker_quant/mxfp4", {"kronecker_p1": torch.t}),
        ("quant_matmul/mxfp8-batches", {"pertoken_scale": swapped_pairs}),
        ("quant_matmul/mxfp8-by-mxfp4", {"x2": swapped_nibbles}),
        ("quant_matmul/float8-static", {"bias": lambda x: x * 1.1}),
        ("quant_matmul/float8-by-block", {"scale": lambda x: x.T.contiguous()}),
        ("quant_matmul/w4a8-by-group", {"scale": lambda x: x.flip(0)}),
        ("transpose_quant_batchmatmul/mxfp8", {"x2_scale": swapped_pairs}),
        ("weight_quant_batchmatmul/float4", {"antiquant_scale": lambda x: x.view(torch.uint8).flip(0).view(x.dtype)}),
        ("grouped_matmul/busy-experts-first", {"group_list": torch.tensor([[0, 2], [1, 5], [2, 0]])}),
        ("grouped_matmul/w4a8[", {"bias": each(torch.zeros_like)}),
        ("grouped_matmul/w4a8-with-offset", {"offset": None}),
        ("grouped_matmul/w4a4", {"per_token_scale": each(lambda x: x * 1.01)}),
        ("grouped_matmul/float8[scales=by-block", {"per_token_scale": each(lambda x: x.flip(1))}),
        ("grouped_matmul/mxfp4", {"x": each(swapped_nibbles)}),
        ("grouped_matmul_swiglu_quant_v2/w4a8", {"weight_assist_matrix": each(lambda x: x * 0.9)}),
        ("grouped_matmul_swiglu_quant_v2/float8", {"x_scale": lambda x: x * 1.02}),
        ("grouped_matmul_swiglu_quant_v2/mxfp8", {"weight_scale": each(swapped_pairs)}),
        ("quant_grouped_matmul_dequant/smoothed", {"smooth_scale": lambda x: x * 1.02}),
    ],
)
def test_a_misread_argument_fails(name, fault):
    spec = case(name)
    recording = record_draft(draft_case(spec, seed=0))
    assert replay_case(recording).status == "passed"
    assert replay_case(recording, with_changes(spec.op, fault)).status == "failed"


@pytest.mark.parametrize("cut", [0, 16], ids=["float32", "truncated to bfloat16"])
def test_a_norm_may_reach_float4_by_either_route(cut):
    def kernel(x, gamma, beta, epsilon, **options):
        y = x.float() * (x.float().square().mean(-1, keepdim=True) + epsilon).rsqrt() * gamma + beta
        y = ((y.half().float() if cut else y).view(torch.int32) >> cut << cut).view(torch.float32)
        return *FUSED["torch_npu.npu_dynamic_mx_quant"](y, **options), torch.zeros(0)

    assert status(case("rms_norm_dynamic_mx_quant/awkward[types=float16,type=e2m1"), kernel) == "passed"


def test_w4a8_may_multiply_whole_activations():
    def kernel(x, weight, scale, offset, pertoken_scale, **options):
        wide = ORACLES["torch_npu.npu_quant_matmul"](x, weight, scale, offset.double(), pertoken_scale.double())
        return wide.to(options["output_dtype"])

    assert status(case("quant_matmul/w4a8-by-group"), kernel) == "passed"


def test_the_ascend_950_may_cut_the_one_scale_of_a_bfloat16_result():
    spec = case("quant_matmul/integer-bias[dtype=bfloat16,scales=1]")
    assert status(spec, with_changes(spec.op, {"scale": nineteen_bits})) == "passed"


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("quantize/dividing", {"scales": lambda x: x[None]}, "scales must have 1 dim"),
        ("dynamic_mx_quant/first-axis", {"input": torch.Tensor.float}, "float32 needs blocks of 32"),
        ("dynamic_quant/experts", {"quant_mode": "pertensor"}, "a scale by token"),
        ("dynamic_block_quant/float8", {"col_block_size": 32}, "col_block_size must be one of"),
        ("swiglu_mx_quant/groups", {"group_index": torch.tensor([0, 3])}, "no group may be empty"),
        ("kronecker_quant/int4", {"clip_ratio": 1.5}, "clip_ratio must be in"),
        ("quant_matmul/floating-bias[dtype=float16", {"scale": torch.Tensor.bfloat16}, "the dtype of scale"),
        ("quant_matmul/packed-scale[dtype=float16", {"bias": torch.Tensor.float}, "the dtype of bias"),
        ("quant_matmul/int4", {"output_dtype": torch.int32}, "int4 cannot give"),
        ("quant_matmul/mxfp8[", {"scale": torch.Tensor.contiguous}, "transposed just as its matrix"),
        ("quant_matmul/w4a8-by-group", {"group_sizes": None}, "group_sizes must be"),
        ("weight_quant_batchmatmul/groups", {"x": lambda x: x[::2]}, "contiguous, or transposed"),
        ("grouped_matmul/inner-dimension", {"x": each(torch.Tensor.contiguous)}, "needs x, and only x"),
        ("grouped_matmul/inner-dimension", {"x": each(lambda x: x[::2])}, "needs x, and only x"),
        ("grouped_matmul/empty-expert", {"split_item": 0}, "needs split_item 2 or 3"),
        ("grouped_matmul/list-of-totals", {"group_list": [2, 6]}, "must cover all rows"),
        ("grouped_matmul/int8-with-activation", {"scale": each(torch.Tensor.bfloat16)}, "the dtype of scale"),
        ("grouped_matmul/mxfp8", {"per_token_scale_dtype": None}, "both operands have E8M0 scales"),
        ("grouped_matmul_swiglu_quant_v2/w4a8", {"weight_assist_matrix": None}, "needs a correction"),
        ("ffn/gated", {"inner_precise": 0}, "a gated unit needs inner_precise 1"),
        ("ffn/gated", {"weight1": lambda x: x[:, :-1]}, "a row for each activated value"),
        ("ffn/experts[activation=relu,types=bfloat16", {"inner_precise": 1}, "bfloat16 takes only"),
    ],
)
def test_a_call_that_every_chip_refuses_is_an_error(name, changes, message):
    spec = case(name)
    args, kwargs, _ = call_maker(spec)()
    with pytest.raises(RuntimeError, match=message):
        with_changes(spec.op, changes)(*args, **kwargs)


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        ("dynamic_quant/smoothed", {"dst_type": 290}, "dst_type=290"),
        ("quant_matmul/float8-static", {"x1_dtype": 290}, "x1=290"),
        ("grouped_matmul/w4a8[", {"group_list_type": 0}, "other than by count"),
        ("rms_norm_dynamic_mx_quant/defaults", {"gamma": lambda x: x * 30000}, "infinities"),
    ],
)
def test_a_mode_that_is_not_modelled_is_skipped(name, changes, named):
    spec = case(name)
    args, kwargs, _ = call_maker(spec)()
    with pytest.raises(Unsupported, match=named):
        with_changes(spec.op, changes)(*args, **kwargs)
