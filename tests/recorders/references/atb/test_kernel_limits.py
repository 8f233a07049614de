"""The limits that ATB's operations leave to their kernels, and the data that those kernels need."""

import numpy as np
import pytest
import torch

from goldenstore.execution.tensors import torch_dtype
from goldenstore.recorders.references.atb.checking import check_row, error_by
from goldenstore.recorders.references.atb.operations import all_operations
from tests.recorders.references.atb.drawn_calls import as_array, drawn_calls, row_of, run

A1, A2, A5, P310, B310 = "Ascend910A", "Ascend910B", "Ascend950", "Ascend310P", "Ascend310B"
DYNAMIC = {"layerType": 1, "normParam": {"quantType": 2, "dynamicQuantType": 1}}
STATIC = {"layerType": 1, "normParam": {"quantType": 2}}
PRE_INT8 = {"layerType": 2, "preNormParam": {"quantType": 2}}
PAGED = {"headNum": 2, "kvHeadNum": 2, "qkScale": 0.5}
ENCODER = {"headNum": 1, "calcType": 3}
CACHED = {"headNum": 1, "calcType": 1}
TILED_CACHES = "h/nz:1,2,1,32,16 h/nz:1,2,1,32,16 i32:2 i32:2 i32:1"


def paged(block, size, cache="h", query="h", extra=""):
    return f"{query}:1,2,{size} {cache}:2,{block},2,{size} {cache}:2,{block},2,{size} i32:1,2 i32:1 {extra}"


def compressed(query):
    return f"{query}:1,2,32 i8:2,16,1,32 i8:2,16,1,32 i32:2,2 i32:2 f:64 f:64"


# An operation, its parameters, the SoC, inputs that its kernel takes, and inputs that only the operation does.
LIMITS = [
    ("LayerNorm", DYNAMIC, A2, "h:2,64 h:64 h:64", "h:2,48 h:48 h:48"),
    ("LayerNorm", STATIC, A2, "h:2,64 h:64 h:64 h:1 i8:1", "h:2,48 h:48 h:48 h:1 i8:1"),
    ("RmsNorm", DYNAMIC, A2, "h:2,32 h:32 h:32", "h:2,16 h:16 h:16"),
    ("RmsNorm", DYNAMIC, A2, "h:2,32 h:1,32 h:1,32", "h:2,32 h:1,32 h:32"),
    ("RmsNorm", PRE_INT8, A2, "h:2,32 h:2,32 h:32 h:32 h:1 i8:1", "h:2,16 h:2,16 h:16 h:16 h:1 i8:1"),
    ("CohereLayerNorm", {}, A2, "h:2,3,32 h:3,32", "h:2,3,16 h:3,16"),
    ("Elewise", {"elewiseType": 17}, P310, "h:2,32 h:32 i8:32", "h:2,16 h:16 i8:16"),
    ("Elewise", {"elewiseType": 17}, P310, "h:2,16 h:1 i8:1", "h:3,16 h:1 i8:1"),
    ("Multinomial", {"numSamples": 4}, A2, "h:1,5", "h:1,4"),
    ("PadWithHiddenState", {"maxSeqLen": 2, "qSeqLen": [1]}, A2, "h:1,4096", "h:1,4112"),
    ("Transpose", {"perm": [1, 0]}, B310, "h:2,3", "i32:2,3"),
    ("Rope", {"rotaryCoeff": 2}, A2, "h:1,48 h:1,48 h:1,24 h:1,24 i32:1", "h:1,48 h:1,24 h:1,24 h:1,24 i32:1"),
    ("Rope", {}, A5, "h:1,16 h:1,16 h:1,16 h:1,16 i32:1", "h:1,1,1,16 h:1,16 h:1,16 h:1,16 i32:1"),
    ("PagedAttention", PAGED, A2, paged(16, 32), paged(17, 32)),
    ("PagedAttention", PAGED, A2, paged(128, 128), paged(144, 128)),
    ("PagedAttention", {**PAGED, "quantType": 1}, A2,
     paged(32, 32, "i8", extra="i64:64 i64:64"), paged(48, 32, "i8", extra="i64:64 i64:64")),
    ("PagedAttention", {**PAGED, "quantType": 1, "compressType": 1}, A2, compressed("h"), compressed("b")),
    ("SelfAttention", ENCODER, P310, "h:4,1,16 h:4,1,16 h:4,1,16 i32:1", "h:4,16 h:4,16 h:4,16 i32:1"),
    ("SelfAttention", ENCODER, A2, "h:2,16 h:5,16 h:5,16 i32:2,2", "h:5,16 h:2,16 h:2,16 i32:2,2"),
    ("SelfAttention", {**ENCODER, "maskType": 7, "windowSize": 2}, A2,
     "h:3,16 h:3,16 h:3,16 h:4,4 i32:2", "h:2,16 h:2,16 h:2,16 h:4,4 i32:2"),
    ("SelfAttention", CACHED, P310,
     f"h:48,16 h:48,16 h:48,16 {TILED_CACHES}", f"h:40,16 h:40,16 h:40,16 {TILED_CACHES}"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "params", "soc", "taken", "refused"), LIMITS)
def test_a_row_past_a_kernels_limit_gets_as_far_as_set_up(name, params, soc, taken, refused):
    assert check_row(row_of(name, params, taken, soc)).reason == ""
    verdict = check_row(row_of(name, params, refused, soc))
    assert (verdict.status, error_by(verdict, "I"), verdict.error[:2]) == ("invalid", "NO_ERROR", "S:")


@pytest.mark.parametrize(
    ("name", "params", "tensors", "soc"),
    [
        ("Activation", {"activationType": 6}, "h:2,32", B310),
        ("AllGather", {"rankSize": 2, "rank": 0, "backend": "lccl"}, "h:4", A1),
        ("Elewise", {"elewiseType": 19}, "h:2,32", A1),
        ("KvCache", {}, "h:4,32 i32:1 h:2,2,2,32 i32:2 i32:2", P310),
        ("LayerNorm", {"layerType": 3}, "h:2,16 h:2,16 h:16 h:16", A1),
        ("Unpad", {}, "i64:2,8 i32:2,1 i64:1,1 i32:2,1", A1),
    ],
)
def test_a_mode_is_refused_on_a_chip_for_which_its_kernel_is_not_built(name, params, tensors, soc):
    assert check_row(row_of(name, params, tensors, A2)).status == "ok"
    verdict = check_row(row_of(name, params, tensors, soc))
    assert verdict.status == "invalid" and soc in verdict.reason


def test_a_mask_with_three_axes_has_a_plane_for_each_sequence():
    tensors = "h:3,2,32 h:2,16,2,32 h:2,16,2,32 i32:3,2 i32:3 h:1,1,32"
    assert check_row(row_of("PagedAttention", {**PAGED, "maskType": 1}, tensors)).call.inputs["mask"].shape[0] == 3


def test_a_quantised_post_norm_ignores_its_zoom():
    def y(zoom, quantised):
        params = {"layerType": 3, "postNormParam": {"quantType": 2 * quantised, "zoomScaleValue": zoom}}
        return as_array(
            run(row_of("LayerNorm", params, "h:2,32 h:2,32 h:32 h:32" + " h:1 i8:1" * quantised)).results[0]
        )

    assert np.array_equal(y(0.5, True), y(1.0, True)) and not np.array_equal(y(0.5, False), y(1.0, False))


def elewise(params, tensors, soc, *values):
    call = check_row(row_of("Elewise", params, tensors, soc)).call
    inputs = [
        torch.full(operand.shape, value).to(torch_dtype(operand.dtype))
        for operand, value in zip(call.inputs.values(), values, strict=True)
    ]
    return all_operations()["ElewiseOperation"].compute(call, inputs)[0].flatten()[0].item()


def test_the_950_quantises_with_a_scale_that_was_rounded_to_16_bits():
    # 114 / 1.125 is 101.33, but bfloat16 holds 1 / 1.125 as 0.890625, which gives 101.53.
    per_channel = ({"elewiseType": 17}, "b:1,32 b:32 i8:32")
    assert [elewise(*per_channel, soc, 114.0, 1.125, 0) for soc in (A2, A5)] == [101, 102]
    # float16 holds 1.0004 as 1, and 100.5 rounds to the even neighbour.
    per_tensor = ({"elewiseType": 6, "quantParam": {"inputScale": 1.0004}}, "h:1,32")
    assert [elewise(*per_tensor, soc, 100.5) for soc in (A2, A5)] == [101, 100]


def test_unpad_has_a_row_of_padding_for_its_kernel_to_clear():
    for _, given, _ in drawn_calls("Unpad", 30):
        batch, width = given["ids"].shape
        assert batch == 1 or given["padding"][-1] >= width


@pytest.mark.parametrize("bypass", [0, 1])
def test_cached_sequences_start_on_a_tile_on_the_310p(bypass):
    calls = drawn_calls("SelfAttention", 20, P310, calcType=1, kvcacheCfg=bypass)
    several = [given for _, given, _ in calls if len(given["lengths"]) > 1]
    assert several
    for given in several:
        is_padded = bypass and given["q"].ndim == 4
        assert all(given["lengths"] == given["q"].shape[1]) if is_padded else not any(given["lengths"] % 16)
