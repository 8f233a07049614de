"""Imitates as much of vllm-ascend as the tests of its own operators need: the calls that load those operators."""

from typing import Any

LIBRARY = "_C_ascend"
"""The operators are `torch.ops._C_ascend.NAME`."""

MODULES: dict[str, dict[str, Any]] = {
    "vllm_ascend": {},
    "vllm_ascend.utils": {"enable_custom_op": lambda: True, "bootstrap_custom_op_env": lambda **_: None},
    "vllm_ascend.vllm_ascend_C": {},
}
