"""Wraps torch.distributed's collectives as functions that return their result, and work alike on hccl and gloo."""

import torch
import torch.distributed as dist
from torch import Tensor

_REDUCTIONS = {"sum": "SUM", "prod": "PRODUCT", "max": "MAX", "min": "MIN"}


def all_gather(x: Tensor) -> list[Tensor]:
    parts = [x.new_empty(x.shape) for _ in range(dist.get_world_size())]
    dist.all_gather([_cargo(part) for part in parts], _cargo(x.contiguous()))
    return parts


def all_reduce(x: Tensor, reduction: str = "sum") -> Tensor:
    # gloo has no int16. Sums and products wrap to the same bits either way.
    total = x.to(torch.int32 if _on_gloo(x) and x.dtype == torch.int16 else x.dtype, copy=True).contiguous()
    dist.all_reduce(total, getattr(dist.ReduceOp, _REDUCTIONS[reduction]))
    return total.to(x.dtype)


def reduce_scatter(x: Tensor, reduction: str = "sum", axis: int = 0) -> Tensor:
    if _on_gloo(x):  # Older releases of gloo have none of their own.
        return all_reduce(x, reduction).chunk(dist.get_world_size(), axis)[dist.get_rank()].contiguous()
    parts = [part.contiguous() for part in x.chunk(dist.get_world_size(), axis)]
    own = x.new_empty(parts[0].shape)
    dist.reduce_scatter(own, parts, getattr(dist.ReduceOp, _REDUCTIONS[reduction]))
    return own


def broadcast(x: Tensor, root: int) -> None:
    dist.broadcast(_cargo(x), root)


def all_to_all(x: Tensor) -> Tensor:
    """Sends each rank its equal share of the elements, in row-major order."""
    received = x.new_empty(x.numel())
    dist.all_to_all_single(_cargo(received), _cargo(x.reshape(-1)))
    return received.view(x.shape)


def _on_gloo(x: Tensor) -> bool:
    return x.device.type == "cpu"


def _cargo(x: Tensor) -> Tensor:
    """A view of the tensor to send or receive. gloo supports only some dtypes, so it is given the bytes."""
    return x.view(-1).view(torch.uint8) if _on_gloo(x) else x
