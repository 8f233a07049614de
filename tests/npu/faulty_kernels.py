"""Kernels for `--kernel` that misbehave as an NPU can."""

import os

from tests.npu.host import controls


def failed_launch(x):
    result = x.abs()
    controls.fail_a_launch()
    return result


def hardware_fault(x):
    controls.break_device()
    return x.sign()


def abort(x):
    os.write(2, b"last words of a native library\n")
    os.abort()


def neg_without_tail(x):
    result = -x.cpu()
    result[..., x.shape[-1] // 16 * 16 :] = 0
    return result.to(x.device)
