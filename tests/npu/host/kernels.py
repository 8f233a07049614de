"""CPU kernels behind the real torch_npu, computing on the pretend device's memory."""

import os
from concurrent.futures import ThreadPoolExecutor

import torch
import torch_npu  # noqa: F401
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from goldenstore.recorders.references import all_references
from tests.npu.host import controls

NEED_NO_KERNEL = {"empty", "empty_strided", "empty_like", "set_", "resize_", "get_npu_format", "_local_scalar_dense"}
MAY_COPY = {"to", "contiguous", "reshape"}
LEFT_TO_THE_WHEEL = {"histogram", "unfold_backward"}
"""torch_npu computes these on the CPU: the first through the dispatcher's fallback, the second inside its kernel."""
REHEARSED = {"mm", "addmm", "bmm", "cat", "npu_rotary_mul", "npu_rotary_mul_backward"}
"""These go through torch_npu's own kernel first, so that its checks of their arguments apply."""


def host_view(tensor):
    storage = tensor.untyped_storage()
    memory = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), torch.device("cpu"), storage.nbytes())
    return torch.empty(0, dtype=tensor.dtype).set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())


def gradients(forward, upstream, *inputs):
    def differentiate():
        leaves = [x.detach().double().requires_grad_() for x in inputs]
        return torch.autograd.grad(forward(*leaves), leaves, upstream.double())

    # A dispatch mode runs below autograd, and a new thread is the simple way to have it back.
    with ThreadPoolExecutor(1) as thread:
        return tuple(gradient.to(upstream.dtype) for gradient in thread.submit(differentiate).result())


def cpu_kernel(op):
    library, name = op._schema.name.split("::")
    if name == "npu_rotary_mul_backward":
        forward = all_references()["torch_npu.npu_rotary_mul"]
        return lambda *given: gradients(lambda *inputs: forward(*inputs, *given[4:]), *given[:4])
    if name == "matmul_backward":  # torch_npu has a kernel for it, and the CPU none.
        return lambda upstream, left, right, wanted: gradients(torch.matmul, upstream, left, right)
    if library != "aten":
        return all_references().get(f"torch_npu.{name}", op)
    return all_references()["torch.mm"] if name == "mm" else op


class HostKernels(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        leaves, name = tree_leaves((args, kwargs)), op._schema.name.split("::")[1]
        targets = [x for x in leaves if isinstance(x, torch.device)]
        devices = targets + [x.device for x in leaves if isinstance(x, torch.Tensor)]
        device = next((device for device in devices if device.type == "npu"), None)
        is_view = (op.is_view and name not in MAY_COPY) or torch.Tag.inplace_view in op.tags
        if device is None or is_view or name in NEED_NO_KERNEL or name in LEFT_TO_THE_WHEEL:
            return op(*args, **kwargs)
        if name == "npu_format_cast":
            # torch_npu itself falls back to a plain layout when it may not use a private one.
            return op(*args, **kwargs) if os.environ.get("PRETEND_FORMATS") == "1" else args[0]
        if name in REHEARSED:
            with controls.rehearsal():
                op(*args, **{key: torch.empty_like(x) if key == "out" else x for key, x in kwargs.items()})
        # After a failed launch torch_npu's queue drops every kernel, while plain copies still work.
        if controls.failed_launches.value and name not in ("_to_copy", "copy_"):
            return op(*args, **kwargs)
        return self._compute(op, args, kwargs, torch.device("cpu") if targets[:1] == [torch.device("cpu")] else device)

    def _compute(self, op, args, kwargs, destination):
        originals = {}

        def to_host(x):
            if not isinstance(x, torch.Tensor):
                return torch.device("cpu") if isinstance(x, torch.device) else x
            view = host_view(x) if x.is_npu else x
            originals[id(view)] = (view, x)
            return view

        def to_output(x):
            # Device memory cannot be resized from the host, so a tensor that may need it is filled afterwards.
            view = host_view(x).clone() if x.is_npu else x
            originals[id(view)] = (view, x)
            return view

        def to_destination(x):
            if not isinstance(x, torch.Tensor):
                return x
            if id(x) in originals:
                return originals[id(x)][1]
            if destination.type == "cpu":
                return x
            result = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=destination)
            host_view(result).copy_(x)
            return result

        outs = {argument.name for argument in op._schema.arguments if argument.is_out}
        host_kwargs = {key: tree_map(to_output if key in outs else to_host, x) for key, x in kwargs.items()}
        result = cpu_kernel(op)(*tree_map(to_host, args), **host_kwargs)
        for computed in tree_leaves([host_kwargs[key] for key in outs]):
            out = originals[id(computed)][1]
            if out.is_npu:
                host_view(out if out.shape == computed.shape else out.resize_(computed.shape)).copy_(computed)
        return tree_map(to_destination, result)
