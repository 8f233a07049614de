"""References for vllm-ascend's own operators, `torch.ops._C_ascend.*`.

They follow the conventions of the `torch_npu` package beside this one, and the kernels for the Atlas A2 and A3 in
vllm-ascend's `csrc` folder. docs/reference/vllm-ascend.md lists them, with the places where they round.
"""
