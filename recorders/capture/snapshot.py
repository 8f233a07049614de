"""Copies a call's tensors to the host, with their strides and aliasing, before the call can change them."""

import sys
from collections import defaultdict
from collections.abc import Sequence

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.placement import DIRTY_BYTE, strided
from goldenstore.execution.tensors import as_integers
from goldenstore.model.case import Layout
from goldenstore.recorders.drafting.npu_formats import FORMATS
from goldenstore.recorders.drafting.program_builder import has_huge_gaps, require_dense

_ALIGNMENT = 512
"""Storage offsets are kept modulo this many elements.

A view deep inside a flat buffer of parameters then keeps its alignment without the rest of that buffer.
"""
_PLAIN_FORMATS = frozenset(FORMATS[name] for name in ("NCHW", "NHWC", "ND", "NCDHW"))


def require_plain(tensors: Sequence[torch.Tensor]) -> None:
    """Raises `Unsupported` unless every tensor is an ordinary dense one, which a bundle can store."""
    for tensor in tensors:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            raise Unsupported(f"a {type(tensor).__name__} cannot be stored")
        require_dense(tensor)
        if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            raise Unsupported("calls under torch.func's transforms cannot be stored")


def private_format(tensor: torch.Tensor) -> int | None:
    """Returns the number of an NPU tensor's private storage format, such as FRACTAL_NZ, or None if it has none."""
    if tensor.device.type != "npu":
        return None
    number = int(sys.modules["torch_npu"].get_npu_format(tensor))
    return None if number in _PLAIN_FORMATS else number


def host_copies(tensors: Sequence[torch.Tensor]) -> dict[int, torch.Tensor]:
    """Returns a CPU copy of each tensor, keyed by the original's `id`. Plain views of one storage still share one."""
    sharing = defaultdict(list)
    copies = {}
    for tensor in tensors:
        if tensor.numel() and not (tensor.is_conj() or tensor.is_neg() or private_format(tensor)):
            sharing[tensor.untyped_storage()._cdata, tensor.dtype].append(tensor)
        else:
            copies[id(tensor)] = tensor.detach().to("cpu", copy=True).resolve_conj().resolve_neg()
    for group in sharing.values():
        copies.update(zip(map(id, group), _copy_together(group), strict=True))
    return copies


def _copy_together(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Copies views of one storage into one new buffer, keeping their strides and overlap.

    The elements between the views are not copied, because they hold data that the call was not given. They get the
    dirty byte that marks unwritten memory, unless the gaps are too large to fill.
    """
    start = min(int(x.storage_offset()) for x in tensors) // _ALIGNMENT * _ALIGNMENT
    layouts = [Layout(tuple(x.shape), x.stride(), int(x.storage_offset()) - start) for x in tensors]
    length = max(layout.extent for layout in layouts)
    # The whole span is moved in one plain transfer, so that the inputs do not depend on the device's own kernels.
    source = tensors[0].detach().as_strided((length,), (1,), start).cpu()
    buffer = torch.empty(length, dtype=source.dtype, device="cpu")
    if len(tensors) > 1 or not has_huge_gaps(length, tensors[0].numel()):
        buffer.view(torch.uint8).fill_(1 if buffer.dtype == torch.bool else DIRTY_BYTE)
    for layout in layouts:
        once = layout.stored_shape
        values = source.as_strided(once, layout.steps, int(source.storage_offset()) + layout.offset)
        as_integers(buffer.as_strided(once, layout.steps, layout.offset)).copy_(as_integers(values))
    return [strided(buffer, layout) for layout in layouts]
