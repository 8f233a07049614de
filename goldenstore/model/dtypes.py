"""Element types by their torch names, usable without importing torch."""

import math
from collections.abc import Sequence

ITEM_SIZES = {
    "bool": 1,
    "int8": 1,
    "uint8": 1,
    "int16": 2,
    "uint16": 2,
    "int32": 4,
    "uint32": 4,
    "int64": 8,
    "uint64": 8,
    "float4_e2m1fn_x2": 1,
    "float8_e4m3fn": 1,
    "float8_e4m3fnuz": 1,
    "float8_e5m2": 1,
    "float8_e5m2fnuz": 1,
    "float8_e8m0fnu": 1,
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "complex32": 4,
    "complex64": 8,
    "complex128": 16,
}

_SPELLINGS = {
    **dict.fromkeys(["half", "fp16", "f16"], "float16"),
    **dict.fromkeys(["bf16"], "bfloat16"),
    **dict.fromkeys(["float", "fp32", "f32"], "float32"),
    **dict.fromkeys(["double", "fp64", "f64"], "float64"),
    **dict.fromkeys(["fp8_e4m3", "fp8_e4m3fn", "float8_e4m3"], "float8_e4m3fn"),
    "fp8_e5m2": "float8_e5m2",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "chalf": "complex32",
    "cfloat": "complex64",
    "cdouble": "complex128",
}


def canonical_dtype(spelling: str) -> str | None:
    """The torch name for a `spelling` such as `fp16`, `Half` or `torch.float16`, or None if it is no dtype."""
    name = spelling.strip().lower()
    for prefix in ("torch.", "numpy.", "np."):
        name = name.removeprefix(prefix)
    return name if name in ITEM_SIZES else _SPELLINGS.get(name)


def is_floating(dtype: str) -> bool:
    """Whether `dtype` is a real or complex floating-point type."""
    return "float" in dtype or is_complex(dtype)


def is_complex(dtype: str) -> bool:
    return dtype.startswith("complex")


def is_packed(dtype: str) -> bool:
    """Whether `dtype` packs two values into a byte. torch can neither unpack nor convert such a type."""
    return dtype.startswith("float4")


def tensor_bytes(dtype: str, shape: Sequence[int]) -> int:
    """The size in bytes of a contiguous tensor of this `dtype` and `shape`."""
    return ITEM_SIZES[dtype] * math.prod(shape)
