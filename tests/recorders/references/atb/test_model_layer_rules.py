"""The rules of the attention, cache, matmul, norm and rotary operations, each at its boundary."""

import pytest

from goldenstore.recorders.references.atb.checking import check_row
from tests.recorders.references.atb.drawn_calls import row_of

A2, P310, A5 = "Ascend910B", "Ascend310P", "Ascend950"
INT8 = {"outDataType": 1}
NO_BIAS = {"hasBias": False}
RMS, POST_INT8 = {"layerType": 1}, {"layerType": 3, "postNormParam": {"quantType": 2}}
ENCODER = {"headNum": 4, "kvHeadNum": 2, "calcType": 3}
PAGED = {"headNum": 4, "kvHeadNum": 2, "qkScale": 0.5}

# An operation, its parameters, an accepted set of inputs, one that needs repair, and the SoC.
BOUNDARIES = [
    ("Linear", NO_BIAS, "h:2,16 h:3,16", "h:2,16 h:3,17", A2),
    ("Linear", NO_BIAS, "f:2,16 f:3,16", "f:2,2,16 f:3,16", A2),
    ("Linear", NO_BIAS, "h:2,16 h:3,16", "b:2,16 b:3,16", P310),
    ("Linear", {}, "h:2,16 h:3,16 f:3", "h:2,16 h/nz:3,16 f:3", A2),
    ("Linear", {}, "h:4,2,16 h:4,3,16 h:4,3", "h:4,2,16 h:4,3,16 h:3", A2),
    ("Linear", {}, "h:4,2,16 h:3,16 h:3", "h:4,2,16 h:4,3,16 h:4,3", A5),
    ("Linear", {**NO_BIAS, "transposeA": True}, "h:4,16,2 h:4,3,16", "h:4,16,2 h:3,16", A2),
    ("Linear", INT8, "i8:2,32 i8/nz:1,1,16,32 i32:16 i64:16", "i8:2,32 i8/nz:1,2,16,16 i32:16 i64:16", A2),
    ("Linear", INT8, "i8:2,32 i8:4,32 i32:4 f:4", "i8:2,32 i8:4,32 i32:4 i64:4", "Ascend910A"),
    ("GroupedMatmulInplaceAdd", {}, "h:2,5 h:5,3 i64:128 f:256,3", "h:2,5 h:5,3 i64:129 f:258,3", A2),
    ("GroupedMatmulWithRouting", {"topK": 2}, "h:128,32 h:128,256,32 i32:128 i32:256",
     "h:128,32 h:128,288,32 i32:128 i32:256", A2),
    ("RmsNorm", RMS, "h:2,8208 h:1,1,8208", "h:2,24 h:24", A2),
    ("RmsNorm", POST_INT8, "h:2,64 h:2,64 h:64 h:1 i8:1", "h:2,48 h:2,48 h:48 h:1 i8:1", A2),
    ("RmsNorm", {**RMS, "normParam": {"rstd": True}}, "f:2,3,8 f:3,8", "h:2,3,16 h:3,16", A2),
    ("RmsNormBackward", {}, "h:2,3,5 h:2,3,5 f:2,1,1 h:3,5", "h:2,3,5 h:2,3,5 f:2,3,1 h:3,5", A2),
    ("LayerNorm", {**RMS, "normParam": {"beginNormAxis": 1}}, "f:2,3,5 f:3,5 f:3,5", "f:2,3,5 f:5 f:5", A2),
    ("LayerNorm", {"layerType": 3}, "h:2,16 h:2,16 h:1,16 h:1,16", "b:2,16 b:2,16 b:1,16 b:1,16", A2),
    ("CohereLayerNorm", {}, "h:2,3,32 h:3,32", "h:3,32 h:3,32", A2),
    ("Rope", {}, "h:4,64 h:4,32 f:4,16 f:4,16 i32:1", "h:4,64 h:4,48 h:4,16 h:4,16 i32:1", A2),
    ("Rope", {"rotaryCoeff": 64}, "h:4,128 h:4,128 h:4,64 h:4,64 i32:1", "h:4,128 h:4,128 h:4,128 h:4,128 i32:1", A2),
    ("RopeQConcat", {}, "h:2,128 h:2,64 h:2,64 h:2,2,16", "h:2,160 h:2,80 h:2,80 h:2,2,16", A2),
    ("RopeGrad", {"qSeqLen": [1, 3]}, "h:4,256 h:4,256 h:3,128 h:3,128", "h:4,256 h:4,256 h:2,128 h:2,128", A2),
    ("DynamicNTK", {"outputType": 1}, "i32:20 f:16,16 i32:16", "i32:20 f:17,16 i32:17", P310),
    ("SelfAttention", ENCODER, "h:8,64 h:8,32 h:8,32 i32:8", "h:8,64 h:8,32 h:8,32 i32:9", A2),
    ("SelfAttention", ENCODER, "h:8,4,192 h:8,2,192 h:8,2,128 i32:1", "h:8,4,64 h:8,2,64 h:8,2,32 i32:1", A5),
    ("SelfAttention", {**ENCODER, "maskType": 1}, "h:8,64 h:8,32 h:8,32 h:4,4 i32:2",
     "h:8,64 h:8,32 h:8,32 h:3,3 i32:2", A2),
    ("PagedAttention", PAGED, "h:1,4,288 h:2,128,2,288 h:2,128,2,64 i32:1,2 i32:1",
     "h:1,4,288 h:2,144,2,288 h:2,144,2,64 i32:1,2 i32:1", A2),
    ("PagedAttention", PAGED, "h:1,4,32 h/nz:2,4,16,16 h/nz:2,4,16,16 i32:1,2 i32:1",
     "h:1,4,32 h:2,16,2,32 h:2,16,2,32 i32:1,2 i32:1", P310),
    ("ReshapeAndCache", {}, "h:2,2,8 h:2,2,4 h:3,5,2,8 h:3,5,2,4 i32:2",
     "h:2,2,8 h:2,2,4 h:3,5,2,8 h:3,6,2,4 i32:2", A2),
    ("KvCache", {}, "i8:4,32 i32:1 i8:2,2,2,32 i32:2 i32:2", "i8:4,16 i32:1 i8:2,2,2,16 i32:2 i32:2", A2),
    ("BlockCopy", {}, "h:5,1,1,1 h:5,1,1,1 i32:2 i32:3 i32:2", "h:5,1,1,1 h:5,1,1,1 i32:2 i32:4 i32:2", A2),
    ("FaUpdate", {"sp": 2}, "f:2,3 f:2,3,512", "f:2,3 f:2,3,520", A2),
]  # fmt: skip


@pytest.mark.parametrize(("name", "params", "accepted", "broken", "soc"), BOUNDARIES)
def test_a_row_just_past_a_limit_is_repaired(name, params, accepted, broken, soc):
    assert check_row(row_of(name, params, accepted, soc)).reason == ""
    verdict = check_row(row_of(name, params, broken, soc))
    assert verdict.status == "repaired"
    assert check_row(verdict.row).status == "ok"


@pytest.mark.parametrize(
    ("name", "params", "soc", "blamed"),
    [
        ("Linear", {"enAccum": True}, A2, "hasBias"),
        ("Linear", {"enAccum": True, **NO_BIAS}, P310, "enAccum"),
        ("Linear", {**INT8, "transposeB": False}, P310, "transposeB"),
        ("Linear", {**INT8, "quantMode": 2}, A2, "hasBias"),
        ("LinearSparse", {}, A2, "does not run on"),
        ("Cumsum", {"axes": [0]}, A5, "does not run on"),
        ("Elewise", {"elewiseType": 20}, A5, "elewiseType"),
        ("RmsNorm", {"layerType": 3}, A5, "layerType"),
        ("GroupedMatmulWithRouting", {"topK": 11}, A2, "topK"),
        ("RmsNorm", POST_INT8, P310, "quantType"),
        ("RmsNorm", {**RMS, "preNormParam": {"rsv": [1]}}, A2, "preNormParam.rsv"),
        ("RmsNorm", {**RMS, "normParam": {"epsilon": 0}}, A2, "epsilon"),
        ("LayerNorm", {"layerType": 2, "preNormParam": {"quantType": 2}}, A2, "quantType"),
        ("DynamicNTK", {"outputType": 27}, P310, "outputType"),
        ("SelfAttention", {"headNum": 4, "kvHeadNum": 3}, A2, "kvHeadNum"),
        ("SelfAttention", {**ENCODER, "maskType": 7}, A2, "windowSize"),
        ("SelfAttention", {**ENCODER, "clampType": 1}, P310, "clampType"),
        ("PagedAttention", {"headNum": 4, "kvHeadNum": 2}, A2, "qkScale"),
        ("PagedAttention", {**PAGED, "quantType": 1, "scaleType": 1}, A2, "scaleType"),
        ("ReshapeAndCache", {"kvCacheCfg": 1}, P310, "kvCacheCfg"),
    ],
)
def test_parameters_that_exclude_one_another_are_refused_at_creation(name, params, soc, blamed):
    verdict = check_row(row_of(name, params, "", soc))
    assert (verdict.status, verdict.error) == ("invalid", "C:ERROR_INVALID_PARAM")
    assert blamed in verdict.reason


def test_rms_norm_options_that_exclude_one_another_are_refused_only_at_inference():
    verdict = check_row(row_of("RmsNorm", {**RMS, "normParam": {"modelType": 1, "rstd": True}}, "f:2,8 f:8"))
    assert (verdict.status, verdict.error) == ("invalid", "I:ERROR_INVALID_PARAM")


def test_caches_beyond_the_volume_limit_lose_layers():
    cache = "h:80,3,2048,4096"
    tensors = f"h:12,4096 h:12,4096 h:12,4096 {cache} {cache} i32:3 i32:3 i32:1"
    verdict = check_row(row_of("SelfAttention", {"headNum": 32}, tensors))
    assert verdict.status == "repaired"
    assert verdict.call.inputs["value_cache"].shape == (2, 3, 2048, 4096)
