"""NumPy itself where torch can use it, as on every host with torch_npu, and otherwise NumPy's API on top of torch."""

import importlib
from typing import Any

import torch

try:
    torch.zeros(1).numpy()
except RuntimeError:  # NumPy is missing, as after a plain `pip install torch`, or does not match this torch.
    from goldenstore.triage.repro.carried.stand_ins.numpy_on_torch import install

    _numpy = install()
else:
    _numpy = importlib.import_module("numpy")


def __getattr__(name: str) -> Any:
    return getattr(_numpy, name)
