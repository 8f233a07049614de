"""Switches of the stand-in runtime in this process."""

import contextlib
import ctypes

import torch

AI_CORE_FAULT = 507015

_runtime = ctypes.CDLL("libascendcl.so")
_faults = (ctypes.c_int * 64).in_dll(_runtime, "pretend_faults")
_rehearsal = ctypes.c_int.in_dll(_runtime, "pretend_rehearsal")
failed_launches = ctypes.c_int.in_dll(_runtime, "pretend_failed_launches")
last_cube_math_type = ctypes.c_int.in_dll(_runtime, "pretend_cube_math_type")
mm_refusal = (ctypes.c_char * 512).in_dll(_runtime, "pretend_refusal")


def break_device(index=None, code=AI_CORE_FAULT):
    """Makes every later synchronise of one device fail, as after a fault in the hardware."""
    _faults[torch.npu.current_device() if index is None else index] = code


def fail_a_launch():
    """Queues a kernel whose launch fails. The call returns normally, and torch_npu's queue then stops."""
    with torch.utils._python_dispatch._disable_current_modes():
        torch.empty(1, device="npu").neg()


@contextlib.contextmanager
def rehearsal():
    """Inside, torch_npu's own code runs up to and including the launch, which succeeds and computes nothing."""
    torch.npu.current_stream().npu_stream  # noqa: B018 (reading it drains the queue)
    _rehearsal.value = 1
    try:
        yield
    finally:
        torch.npu.current_stream().npu_stream  # noqa: B018
        _rehearsal.value = 0
