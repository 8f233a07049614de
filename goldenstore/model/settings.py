"""The device options that a case can set, by the names that suites and bundles use."""

from collections.abc import Mapping

from goldenstore.plugins import did_you_mean

Setting = bool | int | str

CUBE_MATH_TYPES = ("KEEP_DTYPE", "ALLOW_FP32_DOWN_PRECISION", "USE_FP16", "USE_HF32", "USE_FP32_ADD")
"""The precision modes of the NPU's matrix unit, the Cube, in the order of torch_npu's numbers for them."""

_SWITCH = (False, True)
CHOICES: dict[str, tuple[Setting, ...]] = {
    "cube_math_type": CUBE_MATH_TYPES,
    "matmul_allow_hf32": _SWITCH,
    "conv_allow_hf32": _SWITCH,
    "precision_mode": ("must_keep_origin_dtype", "allow_fp32_to_fp16"),
    "jit_compile": _SWITCH,
    "allow_internal_format": _SWITCH,
    "deterministic": _SWITCH,
    "static_graph": _SWITCH,
}
_TORCH_NPU_NAMES = {
    "matmul_cube_math_type": "cube_math_type",
    "allow_hf32": "matmul_allow_hf32",
    "acl_precision_mode": "precision_mode",
    "config_allow_internal_format": "allow_internal_format",
}
_OTHER_SPELLINGS: dict[str, dict[str, Setting]] = {
    "cube_math_type": {
        **{str(number): name for number, name in enumerate(CUBE_MATH_TYPES)},
        "force_grp_acc_for_fp32": "USE_FP32_ADD",
    }
}


def canonical_settings(settings: Mapping[str, object]) -> dict[str, Setting]:
    """Returns `settings` with golden's names and values. torch_npu's own spellings are accepted too.

    Raises `ValueError` for an unknown name or value, which torch_npu would silently ignore.
    """
    canonical = {}
    for written, value in settings.items():
        name = str(written).lower().removeprefix("torch.npu.").replace(".", "_")
        name = _TORCH_NPU_NAMES.get(name, name)
        if name not in CHOICES:
            raise ValueError(f"unknown setting '{written}' (known: {', '.join(CHOICES)}){did_you_mean(name, CHOICES)}")
        choices = {str(choice).lower(): choice for choice in CHOICES[name]} | _OTHER_SPELLINGS.get(name, {})
        choice = choices.get(str(value).lower().removeprefix("torch.npu.").removeprefix("cubemathtype."))
        if choice is None:
            raise ValueError(f"the setting {name} is one of {', '.join(map(str, CHOICES[name]))}, not '{value}'")
        canonical[name] = choice
    return canonical
