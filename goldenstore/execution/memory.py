"""Decides whether running out of memory is a reason to skip a case or a fault of the kernel.

A host may be too small for a large case, but a kernel that asks for far more than its case holds is wrong. This module
does not import torch.
"""

import re

from goldenstore.errors import Unsupported
from goldenstore.execution.error_text import describe_error

_MOST_TIMES_THE_CASE = 64
"""One allocation may be this many times the case's size, which allows for workspaces and wider copies."""
_LARGE_CASE_BYTES = 16 << 20
"""When an error gives no size, a smaller case than this cannot be why memory ran out."""

# These are the frameworks' own sentences. The bare words "out of memory" also occur in errors about bad indices.
_ALLOCATOR_FAILED = re.compile(
    r"DefaultCPUAllocator: (?:can't allocate|not enough) memory|^std::bad_alloc$"  # torch on the host
    r"|\b(?:NPU|CUDA) out of memory\.|CUDA error: out of memory|Malloc pin memory failed"  # torch on a card
    r"|error code(?: is|:) ?207001\b|Failed to allocate memory\."  # CANN
    r"|:ERROR_OUT_OF_(?:DEVICE|HOST)_MEMORY"  # ATB
    r"|ResourceExhaustedError:"  # Paddle
)
_REQUEST = re.compile(
    r"(?:allocate|allocate size:|alloc memory of|Requested size:) (?:more than )?(\d+\.?\d*) ?(?:([KMGTPE])i?B)?"
)


def is_out_of_memory(error: BaseException) -> bool:
    """Whether this is an allocator's own report that it failed."""
    if isinstance(error, MemoryError):
        return True
    named_so = type(error).__name__ == "OutOfMemoryError" and type(error).__module__.startswith("torch")
    return named_so or (isinstance(error, RuntimeError) and _ALLOCATOR_FAILED.search(str(error)) is not None)


def memory_skip(error: BaseException, case_bytes: int) -> Unsupported | None:
    """The skip for an allocator's failure that a case of this size can explain, and None for any other error."""
    if not is_out_of_memory(error):
        return None
    if request := _REQUEST.search(str(error)):
        unit = 1024 ** ("KMGTPE".index(request[2]) + 1) if request[2] else 1
        explained = float(request[1]) * unit <= _MOST_TIMES_THE_CASE * case_bytes
    else:
        explained = case_bytes >= _LARGE_CASE_BYTES
    return Unsupported("not enough memory", raised=describe_error(error)) if explained else None
