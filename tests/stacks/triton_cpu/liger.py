"""Checks some of liger-kernel's Ascend kernels, and prints the outcome of each as JSON.

Run it as `python -m tests.stacks.triton_cpu.liger [NAME...]`.
"""

import importlib
import json
import os
import sys

import torch

import tests.stacks.triton_cpu.interpreter  # noqa: F401 (it must be loaded before any kernel is)
from goldenstore.api.kernel_assertion import assert_kernel

os.environ["ASCEND_UB_CAPACITY_BITS"] = "1572864"  # The unified buffer of a 910B, from which the kernels choose blocks.
ops = importlib.import_module("liger_kernel.ops.backends._ascend.ops")
softmax = importlib.import_module(f"{ops.__name__}.softmax").LigerSoftmaxFunction.apply

# The interpreter is slow, so the sizes are limited more than the kernels need.
DIMS = {"rows": {"min": 1, "max": 9}, "width": {"min": 1, "max": 1100}}
MATRIX = ["$rows", "$width"]


def normal(*shape, dtype, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def check_softmax(kernel=softmax):
    x = normal(3, 40, dtype=torch.float32)
    assert_kernel(kernel, lambda x: x.softmax(-1), [x], grad=True, contract={"dims": DIMS, "args": [MATRIX]})


def check_swiglu():
    assert_kernel(
        ops.LigerSiLUMulFunction.apply,
        lambda gate, up: torch.nn.functional.silu(gate) * up,
        [normal(3, 40, dtype=torch.bfloat16, seed=seed) for seed in range(2)],
        grad=True,
        contract={"dims": DIMS, "args": [MATRIX, MATRIX]},
        edges={"skip": ["dtypes"]},  # It does not promote mixed dtypes as torch does.
    )


def check_rms_norm():
    def reference(x, weight, epsilon):
        wide = x.float()
        return (wide * (wide.square().mean(-1, keepdim=True) + epsilon).rsqrt()).to(x.dtype) * weight

    assert_kernel(
        ops.LigerRMSNormFunction.apply,
        reference,
        [normal(3, 40, dtype=torch.float16), normal(40, dtype=torch.float16, seed=1), 1e-5],
        grad=True,
        contract={"dims": DIMS, "args": [MATRIX, ["$width"]], "upstream": {"overwritten": True}},
        edges={"skip": ["dtypes"]},  # Its result has the dtype of x, whatever that of the weight is.
    )


def check_planted_fault():
    """The real kernel, given each row in pieces as if it had been written for one block only."""
    check_softmax(lambda x: torch.cat([softmax(piece) for piece in x.split(128, -1)], -1))


CHECKS = {name.removeprefix("check_"): check for name, check in dict(globals()).items() if name.startswith("check_")}

if __name__ == "__main__":
    outcomes = {}
    for name in sys.argv[1:] or CHECKS:
        try:
            CHECKS[name]()
            outcomes[name] = "passed"
        except AssertionError as error:
            outcomes[name] = str(error)
    print(json.dumps(outcomes, indent=2))
