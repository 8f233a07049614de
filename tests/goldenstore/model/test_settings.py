import pytest

from goldenstore.model.settings import canonical_settings


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ({"cube_math_type": 3}, {"cube_math_type": "USE_HF32"}),
        ({"cube_math_type": "force_grp_acc_for_fp32"}, {"cube_math_type": "USE_FP32_ADD"}),
        ({"torch.npu.matmul.cube_math_type": "torch.npu.CubeMathType.USE_FP16"}, {"cube_math_type": "USE_FP16"}),
        ({"conv.allow_hf32": "False"}, {"conv_allow_hf32": False}),
        ({"ACL_PRECISION_MODE": "allow_fp32_to_fp16"}, {"precision_mode": "allow_fp32_to_fp16"}),
    ],
)
def test_spellings(written, canonical):
    assert canonical_settings(written) == canonical == canonical_settings(canonical)


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ({"jit_complie": True}, "did you mean 'jit_compile'"),
        ({"cube_math_type": 5}, "one of KEEP_DTYPE"),
        ({"cube_math_type": True}, "one of KEEP_DTYPE"),
        ({"deterministic": "maybe"}, "one of False, True"),
    ],
)
def test_misspellings(written, complaint):
    with pytest.raises(ValueError, match=complaint):
        canonical_settings(written)
