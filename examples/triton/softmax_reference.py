"""What the kernel is meant to compute."""

import torch


def softmax(x: torch.Tensor) -> torch.Tensor:
    return x.softmax(-1)
