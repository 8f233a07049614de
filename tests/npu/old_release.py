"""For `--import`: torch_npu as it was before it had a switch against falling back to the CPU."""

import os

import torch

del os.environ["TORCH_NPU_FALLBACK_CPU_DISABLE"]

# As a module that warms its operators up might, this uses up the one warning.
torch.ops.aten.unfold_backward(torch.ones(2, 2).npu(), [4], 0, 2, 2)
