"""Keeps the tensors of a step in files, so that recording needs memory only for the module that it is working on.

Each such tensor is an ordinary one whose storage is a mapped file. The system reads its pages when they are used, and
`Spill.release` gives them back. So the code that reads these tensors need not know where they are.
"""

import ctypes
import mmap
import os
import tempfile
import weakref
from pathlib import Path

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from goldenstore.errors import BundleError

_FILE_BYTES = 64 << 20
"""Tensors share files of this size, because a process may have only so many files open."""
_TRIM_AFTER_BYTES = 16 << 20
_SMALLEST_BYTES = 16 << 10
"""A smaller tensor stays in memory, where it takes little more than the notes on its call do."""


class Spill:
    """Makes tensors in nameless files in `folder`. A file goes when the last of its tensors does."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._newest: mmap.mmap | None = None
        self._used = self._since_trim = 0

    def copy(self, tensor: Tensor) -> Tensor:
        """A detached copy, with the strides that `clone` would give it."""
        size = tensor.numel() * tensor.element_size()
        with _disable_current_modes():
            if size < _SMALLEST_BYTES or type(tensor) not in (Tensor, torch.nn.Parameter):
                return tensor.detach().clone()
            file, offset = self._reserve(size)
            flat = torch.frombuffer(file, dtype=tensor.dtype, count=tensor.numel(), offset=offset)
            strides = torch.empty_like(tensor, device="meta").stride()
            # `set_` gives a tensor of its own. A view of `flat` would be under autograd's rules for views.
            return flat.set_(flat.untyped_storage(), 0, tensor.shape, strides).copy_(tensor.detach())

    def release(self) -> None:
        """Takes the files' pages out of this process's memory. Nothing is lost, since they are read again on use."""
        for file in self._files:
            file.madvise(mmap.MADV_DONTNEED)
        if self._since_trim > _TRIM_AFTER_BYTES:
            # The notes on each call land between the freed tensors of its run, and the C library would keep those gaps.
            ctypes.CDLL(None).malloc_trim(0)
            self._since_trim = 0

    def _reserve(self, size: int) -> tuple[mmap.mmap, int]:
        if self._newest is None or self._used + size > len(self._newest):
            with tempfile.TemporaryFile(dir=self._folder) as file:
                # The space is claimed now, so that a full disk is an error here and not a crash later.
                try:
                    os.posix_fallocate(file.fileno(), 0, max(size, _FILE_BYTES))
                except OSError as error:
                    raise BundleError(f"cannot keep a step's tensors in {self._folder}: {error.strerror}") from error
                self._newest, self._used = mmap.mmap(file.fileno(), 0), 0
            self._files.add(self._newest)
        offset, self._used = self._used, self._used + size + -size % mmap.PAGESIZE
        self._since_trim += size
        return self._newest, offset
