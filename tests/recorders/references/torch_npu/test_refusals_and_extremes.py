"""What the fused references reject, refuse and do at the ends of their ranges."""

import inspect

import pytest
import torch

from goldenstore.errors import Unsupported
from goldenstore.recorders.references.maths import attention, quantisation
from goldenstore.recorders.references.torch_npu.rotary_mul import npu_rotary_mul
from tests.recorders.references.torch_npu.calls import FUSED, call_maker, small_cases

WITHOUT_EFFECT = {
    "gen_mask_parallel": "there is no dropout",
    "sync": "there is no dropout",
    "inner_precise": "npu_ffn and npu_fusion_attention are allowed the roundings of either setting",
    "output_dtype": "npu_ffn heeds it only when quantised",
    "restore_shape": "it belongs to padded_mode",
    "inner_k_tiles": "torch_npu does not read it",
    "tuning_config": "it chooses tiles",
    "workspace": "it is scratch memory",
}


def call_with(name, case, **changed):
    """The first small case of that name, with some arguments replaced, or passed through a function."""
    op = f"torch_npu.{name}"
    args, kwargs, _ = call_maker(next(spec for spec in small_cases(op) if spec.name == case))()
    arguments = inspect.signature(FUSED[op]).bind(*args, **kwargs).arguments
    return FUSED[op](**arguments | {key: new(arguments[key]) if callable(new) else new for key, new in changed.items()})


def test_no_argument_is_silently_ignored():
    """An argument that a reference neither uses nor refuses would be a mode that it guesses."""
    for op, function in FUSED.items():
        body = inspect.getsource(function).rpartition('"""')[2]
        for name in inspect.signature(function).parameters:
            refused_together = name.endswith("_dtype") and 'endswith("_dtype")' in body
            assert name in body or name in WITHOUT_EFFECT or refused_together, f"{op}: {name}"


@pytest.mark.parametrize(
    ("name", "case", "changed", "named"),
    [
        ("npu_fusion_attention", "layouts", {"keep_prob": 0.9}, "dropout"),
        ("npu_fusion_attention", "triangle", {"sparse_mode": 6}, "sparse_mode=6"),
        ("npu_fusion_attention", "mask-and-bias", {"sparse_mode": 0, "next_tockens": 0}, "outside the band"),
        ("npu_fused_infer_attention_score", "layouts", {"kv_padding_size": torch.zeros(1)}, "kv_padding_size"),
        ("npu_fused_infer_attention_score", "paged-int8", {"key_antiquant_mode": 1}, "key_antiquant_mode=1"),
        ("npu_fused_infer_attention_score_v2", "paged", {"key_dtype": 0}, "key_dtype"),
        ("npu_apply_rotary_pos_emb", "awkward", {"rotary_mode": "quarter"}, "rotary_mode=quarter"),
        ("npu_moe_init_routing_v2", "active-rows", {"quant_mode": 8}, "quant_mode=8"),
        ("npu_moe_init_routing_v2", "active-rows", {"x": lambda x: x / 0}, "x has an infinity"),
        ("npu_group_norm_swish", "awkward", {"weight": lambda x: x / 0}, "weight has an infinity"),
        ("npu_kv_rmsnorm_rope_cache", "unpaged", {"kv": lambda x: x / 0}, "kv has an infinity"),
        ("npu_clipped_swiglu", "awkward", {"x": lambda x: x / 0}, "x has an infinity"),
        ("npu_top_k_top_p", "p-alone", {"logits": torch.log}, "NaNs"),
        ("npu_rms_norm", "awkward", {"input": lambda x: x[:0]}, "an empty x"),
        ("npu_moe_token_unpermute", "dropped-copies", {"permuted_tokens": torch.Tensor.requires_grad_}, "gradients"),
        ("_npu_reshape_and_cache", "padding-slots", {"slot_indices": torch.zeros_like}, "repeats a place"),
        ("npu_scatter_nd_update_", "slices", {"indices": torch.zeros_like}, "repeats a place"),
    ],
)
def test_a_mode_that_is_not_modelled_is_refused_by_name(name, case, changed, named):
    with pytest.raises(Unsupported, match=named):
        call_with(name, case, **changed)


@pytest.mark.parametrize(
    ("name", "case", "changed", "message"),
    [
        ("npu_rms_norm", "awkward", {"gamma": lambda x: x[:1]}, r"gamma must have shape \[3\]"),
        ("npu_add_rms_norm", "awkward", {"x2": torch.Tensor.float}, "dtype of x2"),
        ("npu_swiglu", "awkward", {"input": lambda x: x[:1]}, "must be even"),
        ("npu_scaled_masked_softmax", "smallest", {"x": lambda x: x[..., :33]}, "multiples of 32"),
        ("npu_fusion_attention", "triangle", {"atten_mask": torch.logical_not}, "2048 x 2048"),
        ("npu_fusion_attention", "packed", {"actual_seq_qlen": [18, 1, 23]}, "negative size"),
        ("npu_incre_flash_attention", "layouts", {"actual_seq_lengths": [1, 20]}, r"\[0, 19\]"),
        ("_npu_paged_attention", "awkward", {"block_table": lambda x: x - 9}, "block table must lie in"),
        ("_npu_paged_attention", "awkward", {"context_lens": lambda x: x + 16}, "does not fit"),
        ("_npu_reshape_and_cache", "padding-slots", {"slot_indices": lambda x: x + 2}, "beyond the cache"),
        ("npu_mrope", "sections", {"mrope_section": [16, 24, 23]}, "add up to half"),
        ("npu_grouped_matmul", "empty-expert", {"group_list": lambda x: x + 1}, "covers 8 rows, but there are 7"),
        ("npu_top_k_top_p", "awkward", {"k": torch.zeros_like}, r"k must lie in \[1, 68\)"),
    ],
)
def test_a_call_outside_the_documented_limits_is_rejected(name, case, changed, message):
    with pytest.raises(RuntimeError, match=message):
        call_with(name, case, **changed)


def doubled(axis):
    return lambda x: torch.cat((x, x), axis)


@pytest.mark.parametrize(
    ("name", "case", "argument", "change", "message"),
    [
        ("_npu_reshape_and_cache", "padding-slots", "value_cache", doubled(1), "may differ only in dimension 3"),
        ("_npu_reshape_and_cache", "padding-slots", "key_cache", doubled(0), "may differ only in dimension 3"),
        ("_npu_paged_attention", "awkward", "value_cache", doubled(1), "may differ only"),
        ("_npu_flash_attention_unpad", "awkward", "value", doubled(0), "as many tokens as query"),
        ("_npu_flash_attention_unpad", "awkward", "value", doubled(1), "must have 2 heads"),
        ("npu_scatter_pa_kv_cache", "awkward", "value_cache", doubled(1), "may differ only"),
        ("npu_gather_pa_kv_cache", "awkward", "value_cache", doubled(1), "may differ only"),
        ("npu_fused_infer_attention_score", "mask-and-bias", "atten_mask", doubled(0), "each of the 2 sequences"),
        ("npu_fused_infer_attention_score", "lengths", "value", doubled(1), "may differ only"),
        ("npu_fused_infer_attention_score", "paged-int8", "value", doubled(0), "may differ only"),
        ("npu_incre_flash_attention", "mask-and-bias", "atten_mask", doubled(0), "each of the 2 sequences"),
        ("npu_incre_flash_attention", "layouts", "value", doubled(2), "value must have shape"),
        ("npu_fusion_attention", "mask-and-bias", "atten_mask", doubled(1), "atten_mask must have shape"),
        ("npu_apply_rotary_pos_emb", "awkward", "key", doubled(0), "may differ only in dimension 2"),
        ("npu_fused_infer_attention_score", "paged-nz", "query_rope", doubled(3), "a head size of 64"),
        ("npu_fused_infer_attention_score", "paged-int8", "block_size", 16, "of 32 for int8"),
        ("npu_fused_infer_attention_score", "layouts", "value", doubled(2), "the key's head size"),
        ("_npu_flash_attention", "awkward", "mask", doubled(1), "must be square"),
        ("npu_moe_finalize_routing", "everything", "expanded_permuted_rows", doubled(0), "a row for each copy"),
        ("npu_mrope", "sections", "mrope_section", lambda _: [32, 16, 16], "mrope_section must be one of"),
        ("npu_kv_rmsnorm_rope_cache", "paged", "ckv_cache", doubled(1), "may differ only"),
        ("npu_grouped_matmul", "empty-expert", "bias", lambda x: [x[0].repeat(2, 1)], "an entry for each weight"),
        ("npu_quant_matmul", "floating-bias", "bias", lambda x: x[:1], "a value for each channel"),
        ("npu_ffn", "experts", "weight2", doubled(0), "a matrix for each expert"),
        ("npu_quant_scatter", "zero-points", "quant_scales", torch.Tensor.float, "dtype of quant_scales"),
        ("npu_dynamic_quant", "smoothed", "smooth_scales", torch.Tensor.bfloat16, "dtype of smooth_scales"),
        ("npu_scaled_masked_softmax", "smallest", "mask", lambda x: x[:, :, :1], "the last two of x"),
        ("npu_transpose_batchmatmul", "awkward", "batch_split_factor", lambda _: 8, "must divide the batch"),
        ("npu_rms_norm", "awkward", "epsilon", -1.0, "must not be negative"),
        ("npu_rms_norm_quant", "saturating", "epsilon", 0.0, "must be positive"),
        ("npu_rms_norm_quant", "saturating", "beta", lambda x: x[None], "beta must have shape"),
        ("npu_rms_norm_quant", "float32-scale", "offset", torch.Tensor.char, "dtype of offset"),
        ("npu_deep_norm", "awkward", "gamma", lambda x: x.expand(3, 5, 33), "1 to 2 dimensions"),
        ("npu_swiglu_quant", "static", "offsets", None, "of one shape"),
        ("npu_dequant_swiglu_quant", "static-with-bias", "weight_scale", None, "needs weight_scale"),
        ("npu_dequant_swiglu_quant", "static-with-bias", "weight_scale", doubled(0), "a row for each group"),
        ("npu_top_k_top_p", "p-alone", "p", lambda x: x + 1, r"p must lie in \[0, 1\]"),
        ("npu_moe_init_routing_v2", "active-rows", "expert_num", 7, "some of the expert_num experts"),
        ("npu_moe_init_routing_v2", "capacity", "expert_tokens_num_type", 0, "only counted"),
        ("npu_moe_init_routing_v2", "from-mxfp4", "scale", doubled(1), "scale must have shape"),
        ("npu_moe_token_unpermute", "awkward", "sorted_indices", torch.Tensor.long, "dtype of sorted_indices"),
    ],
)
def test_one_argument_that_does_not_fit_the_others_is_rejected(name, case, argument, change, message):
    """Edge cases vary each argument alone, and keep what the reference accepts. CANN's host code refuses these."""
    with pytest.raises(RuntimeError, match=message):
        call_with(name, case, **{argument: change})


@pytest.mark.parametrize(("mode", "table"), [("interleave", (2, 3, 1, 8)), ("half", (1, 3, 5, 8))])
def test_rotary_mul_takes_a_broadcast_that_only_the_950_has(mode, table):
    x = torch.arange(240.0).reshape(2, 3, 5, 8)
    assert torch.equal(npu_rotary_mul(x, torch.ones(table), torch.zeros(table), mode), x)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_of_a_huge_value_is_that_value(approximate):
    """CANN's kernels give this. In float32, torch's own gives inf for the second value and NaN for the third."""
    x = torch.tensor([1e20, 3e38, torch.inf]).repeat(16)
    assert torch.equal(FUSED["torch_npu.npu_gelu"](x, approximate=approximate), x)


def test_quantisation_rounds_halves_to_even_and_saturates():
    assert call_with("npu_quantize", "halves-round-to-even").tolist() == [[-128, -2, -2, 0, 0, 2, 2, 127]]


def test_a_token_of_zeros_quantises_to_zeros():
    values, scale = quantisation.dynamic_quantise(torch.zeros(1, 3))
    assert (values.tolist(), scale.tolist()) == ([[0, 0, 0]], [0])


def test_routing_no_tokens_counts_none():
    x, experts = torch.zeros(0, 8).half(), torch.zeros(0, 2).int()
    settings = {"expert_num": 3, "quant_mode": 1, "expert_tokens_num_flag": True}
    tokens, _, tally, _ = FUSED["torch_npu.npu_moe_init_routing_v2"](x, experts, scale=torch.zeros(0), **settings)
    assert (tokens.shape, tally.tolist()) == ((0, 8), [0, 0, 0])


def test_int4_puts_the_first_value_in_the_lowest_bits():
    assert quantisation.pack_int4(torch.tensor([1, 2, 3, 4, 5, 6, 7, -8])).tolist() == [0x87654321 - 2**32]


@pytest.mark.parametrize("keys", [0, 3])
def test_a_query_that_sees_no_key_gives_zeros_and_finite_gradients(keys):
    query, key = torch.ones(1, 2, 4, requires_grad=True), torch.ones(1, keys, 4)
    result = attention.attend(query, key, key, 1.0, hidden=torch.ones(2, keys, dtype=torch.bool))
    assert not result.output.any()
    assert (result.log_sum_exp == -torch.inf).all()
    assert not torch.autograd.grad(result.output.sum(), query)[0].any()
