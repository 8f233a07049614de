"""Sorts ATB operations into the accuracy classes of ATB's own tester. The class decides the error threshold."""

from collections.abc import Mapping
from typing import Any, Literal

OperatorClass = Literal["MOVE", "CAST", "COMPUTE_INTEGER", "COMPUTE_QUANT", "COMPUTE_FLOAT", "VECTOR_FUSION"]

# With no GPU to compare against, the tester judges its CV_FUSION operations as VECTOR_FUSION.
_MEMBERS: dict[OperatorClass, str] = {
    "MOVE": """AllGather AllGatherV AllToAll AllToAllV AllToAllVV2 AsStrided BlockCopy Broadcast Concat Fill Gather
        GenAttentionMask GroupTopk KvCache Pad PadWithHiddenState PagedCacheLoad ReshapeAndCache ReshapeAndCacheOmni
        SetValue Slice Split Unpad UnpadWithHiddenState""",
    "CAST": "Transdata Transpose",
    "COMPUTE_INTEGER": "Gating Onehot",
    "COMPUTE_QUANT": "LinearSparse SwigluQuant",
    "VECTOR_FUSION": """FusedAddTopkDiv GroupedMatmulInplaceAdd LaserAttention LaserAttentionGrad MultiLatentAttention
        PagedAttention RazorFusionAttention RelayAttention RingMLA RmsNormBackward SelfAttention""",
}
_CLASSES = {name: kind for kind, names in _MEMBERS.items() for name in names.split()}
_NORM_SECTIONS = {1: "normParam", 2: "preNormParam", 3: "postNormParam"}


def atb_class(operation: str, parameters: Mapping[str, Any]) -> OperatorClass:
    """The class of an operation, given its name without the suffix `Operation` and its JSON parameters."""
    match operation:
        case "Activation":
            # ReLU, the logarithm and the three forms of GELU.
            return "COMPUTE_FLOAT" if parameters.get("activationType") in (1, 2, 3, 5, 9) else "VECTOR_FUSION"
        case "Elewise":
            return _elementwise_class(parameters.get("elewiseType"))
        case "Reduce":
            return "MOVE" if parameters.get("reduceType") in (1, 2) else "COMPUTE_FLOAT"
        case "ReduceScatter" | "ReduceScatterV":
            return "MOVE" if parameters.get("reduceType") in ("max", "min") else "VECTOR_FUSION"
        case "AllReduce":
            return "COMPUTE_QUANT" if parameters.get("quantType") else "COMPUTE_FLOAT"
        case "LayerNorm" | "LayerNormWithStride" | "RmsNorm" | "RmsNormWithStride":
            layer = parameters.get("layerType", 1)
            section = parameters.get(_NORM_SECTIONS.get(layer, ""))
            if isinstance(section, Mapping) and section.get("quantType"):
                return "COMPUTE_QUANT"
            return "COMPUTE_FLOAT" if layer == 1 and operation.startswith("Layer") else "VECTOR_FUSION"
    return _CLASSES.get(operation, "COMPUTE_FLOAT")


def _elementwise_class(kind: object) -> OperatorClass:
    if kind == 1:
        return "CAST"
    if kind in (7, 11, 12, 13, 14, 16):  # Logic and comparisons.
        return "COMPUTE_INTEGER"
    return "COMPUTE_FLOAT" if kind in (2, 3, 4, 5, 8, 9, 10, 15) else "COMPUTE_QUANT"
