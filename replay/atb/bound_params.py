"""Converts an operation's JSON parameters (OpParam) into torch_atb's parameter objects.

Only the names listed here are looked up in torch_atb, so a bundle cannot reach any other attribute.
"""

import re
from collections.abc import Mapping
from typing import Any

from goldenstore.errors import Unsupported
from goldenstore.execution.error_text import describe_error
from goldenstore.replay.atb.step import AtbCall, require

_GROUP = "rank rankSize rankRoot backend commMode commDomain"
_ATTENTION = "headNum kvHeadNum qkScale maskType calcType batchRunStatusEnable quantType outDataType scaleType"


def _within(sections: str, keys: str) -> str:
    return " ".join(f"{section}.{key}" for section in sections.split() for key in keys.split())


_KEYS = {
    "Activation": "activationType scale dim geluMode",
    "AllGather": _GROUP,
    "AllReduce": f"{_GROUP} allReduceType quantType outDataType",
    "AllToAll": f"{_GROUP} transpose",
    "AsStrided": "size stride offset",
    "Broadcast": _GROUP,
    "Concat": "concatDim",
    "Cumsum": "axes exclusive reverse",
    "DynamicNTK": "outputType",
    "Elewise": "elewiseType outTensorType mulsParam.varAttr "
    + _within("quantParam", "inputScale inputOffset asymmetric"),
    "FaUpdate": "faUpdateType sp",
    "Fill": "withMask value outDim",
    "Gather": "axis batchDims",
    "LayerNorm": "layerType "
    + _within("normParam", "quantType epsilon beginNormAxis beginParamsAxis dynamicQuantType")
    + " "
    + _within("preNormParam postNormParam", "quantType epsilon opMode zoomScaleValue"),
    "Linear": "transposeA transposeB hasBias outDataType enAccum matmulType quantMode",
    "LinearParallel": f"{_GROUP} transWeight hasResidual type keepIntermediate quantType quantGroupSize outDataType "
    + _within("twoDimTPInfo", "agDim rsDim innerDimIsAg"),
    "LinearSparse": "transposeA transposeB tilingK tilingN",
    "Multinomial": "numSamples randSeed",
    "PagedAttention": f"{_ATTENTION} inputLayout hasQuantOffset compressType",
    "ReduceScatter": f"{_GROUP} reduceType",
    "ReshapeAndCache": "compressType kvCacheCfg",
    "RmsNorm": "layerType "
    + _within("normParam", "quantType epsilon layerNormEps rstd precisionMode modelType dynamicQuantType")
    + " "
    + _within("preNormParam postNormParam", "quantType epsilon hasBias"),
    "Rope": "rotaryCoeff cosFormat",
    "SelfAttention": f"{_ATTENTION} inputLayout qScale isTriuMask kernelType clampType clampMin clampMax kvcacheCfg "
    "mlaVHeadSize cacheType windowSize",
    "Slice": "offsets size",
    "Softmax": "axes",
    "Split": "splitDim splitNum splitSizes",
    "TopkToppSampling": "topkToppSamplingType randSeeds randSeed topk logProbsSize",
    "Transpose": "perm",
}
_IRREGULAR = {"outputType": "out_data_type", "twoDimTPInfo": "two_dim_TP_info", "mlaVHeadSize": "mla_v_head_size"}


def bound_params(torch_atb: Any, call: AtbCall) -> Any:
    """Builds the parameter object for a call. Keys that ATB's own tester ignores are ignored here too."""
    name = call.operation.removesuffix("Operation")
    require(name in _KEYS and hasattr(torch_atb, f"{name}Param"), f"torch_atb has no {name}")
    if name == "PagedAttention":
        plain = not call.params.get("mlaVHeadSize") and call.params.get("qScale", 0) in (0, 1)
        require(plain, "torch_atb cannot set PagedAttention's mlaVHeadSize or qScale")
    params = getattr(torch_atb, f"{name}Param")()
    for path in _KEYS[name].split():
        section, _, key = path.rpartition(".")
        given = call.params.get(section) if section else call.params
        if isinstance(given, Mapping) and key in given:
            try:
                _assign(getattr(params, _attribute(section)) if section else params, key, given[key])
            except (AttributeError, TypeError, ValueError) as error:
                lack = f"torch_atb cannot set {name}'s {path} to that value"
                raise Unsupported(lack, raised=describe_error(error)) from error
    return params


def _attribute(key: str) -> str:
    return _IRREGULAR.get(key) or re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key)


def _assign(owner: Any, key: str, value: Any) -> None:
    # A field accepts only its own type. For an enumeration, the present value is the only sure way to find it.
    kind = type(getattr(owner, _attribute(key)))
    if kind is list:
        value = [float(item) if key == "value" else int(item) for item in value]
    elif kind is not str:
        value = kind(value if kind is float else int(value))
    setattr(owner, _attribute(key), value)
