"""The same check as softmax.yaml, as one pytest test."""

import os

import torch
from softmax_kernel import softmax

import goldenstore

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") else "npu"


def test_softmax() -> None:
    goldenstore.assert_kernel(
        softmax,
        lambda x: x.softmax(-1),
        [torch.randn(3, 40, dtype=torch.float16, device=DEVICE)],
        contract={
            "dims": {"rows": {"min": 1, "max": 12}, "width": {"min": 1, "max": 4200}},
            "args": [["$rows", "$width"]],
        },
        edges={"skip": ["layouts"]},
    )
