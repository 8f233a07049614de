"""Runs one rank's part of an ATB collective with torch.distributed.

It shares no code with the references, so a replay on the CPU checks them independently.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import Operator
from goldenstore.execution.tensors import torch_dtype
from goldenstore.model.atb_step import PREFIX
from goldenstore.replay.atb.step import AtbCall, read_call
from goldenstore.replay.atb.torch_route import exchanges

_ALL_REDUCE, _REDUCE_SCATTER, _ALL_GATHER, _LOCAL, _GATHER_AND_SCATTER = range(5)
_PER_GROUP = 2
_PACKED_SCALE_BITS = 0xFFFFE000


def with_real_exchanges(references: Mapping[str, Operator]) -> dict[str, Operator]:
    """The CPU references, with each collective replaced by a function that really communicates between the ranks."""
    ops = {PREFIX + operation for operation in COLLECTIVES} & set(references)
    return {**references, **{op: functools.partial(_on_cpu, op, references[op]) for op in ops}}


def _on_cpu(op: str, reference: Operator, /, *tensors: Tensor, **keywords: Any) -> Any:
    call = read_call(op, tensors, keywords)
    # A row that stops at a stage tests what ATB accepts. On the CPU, the reference's rules answer that.
    return reference(*tensors, **keywords) if call.last_stage else COLLECTIVES[call.operation](call)


def _all_reduce(call: AtbCall) -> Tensor:
    x, *quantisation = call.tensors
    if not quantisation:
        return exchanges.all_reduce(x, call.params.get("allReduceType", "sum"))
    scale, offset = (tensor.float().flatten() for tensor in quantisation)
    return (exchanges.all_reduce(x.float() + offset) * scale).half()


def _all_to_all(call: AtbCall) -> Tensor:
    (x,) = call.tensors
    if not call.params.get("transpose"):
        return exchanges.all_to_all(x)
    column_blocks = x.view(len(x), dist.get_world_size(), -1).transpose(0, 1)
    return exchanges.all_to_all(column_blocks.contiguous()).flatten(0, 1)


def _linear_parallel(call: AtbCall) -> Tensor | tuple[Tensor, Tensor]:
    x = call.named["x"]
    kind = call.params.get("type", _ALL_REDUCE) if call.params.get("backend") in ("lcoc", "mc2") else _ALL_REDUCE
    if kind == _ALL_REDUCE:
        y = exchanges.all_reduce(_product(call, x))
    elif kind == _REDUCE_SCATTER:
        y = exchanges.reduce_scatter(_product(call, x), axis=int(x.dim() == 3 and len(x) == 1))
    elif kind == _ALL_GATHER:
        x = torch.cat(exchanges.all_gather(x))
        y = _product(call, x)
    elif kind == _LOCAL:
        y = _product(call, x)
    elif kind == _GATHER_AND_SCATTER:
        y = _on_grid(call, x)
    else:
        raise Unsupported(f"torch.distributed has nothing like LinearParallel of type {kind}")
    if "residual" in call.named:
        y = y + call.named["residual"].flatten()
    return (y, x) if len(call.outputs or ()) == 2 else y


def _on_grid(call: AtbCall, x: Tensor) -> Tensor:
    """Gathers along the rank's row of the grid, sums down its column, and keeps the block of its row."""
    sizes = call.params["twoDimTPInfo"]
    rows, columns = int(sizes["rsDim"]), int(sizes["agDim"])
    ranks = torch.arange(rows * columns)
    grid = ranks.view(rows, columns) if sizes.get("innerDimIsAg", 1) else ranks.view(columns, rows).T
    row, column = (grid == dist.get_rank()).nonzero()[0].tolist()
    everyone = exchanges.all_gather(x)
    product = _product(call, torch.cat([everyone[rank] for rank in grid[row].tolist()]))
    # One sum over all ranks serves every column, and spares making a communicator for each.
    by_column = product.new_zeros(columns, *product.shape)
    by_column[column] = product
    return exchanges.all_reduce(by_column)[column].chunk(rows)[row].contiguous()


def _product(call: AtbCall, x: Tensor) -> Tensor:
    """LinearParallel's local matrix product, with any dequantisation."""
    named = call.named
    weight, scale, bias = named["weight"], named.get("scale"), named.get("bias")
    if weight.dim() == 4:  # The weight is in the NZ layout, as strips of columns.
        weight = weight[0].transpose(0, 1).flatten(1)
    weight = weight.reshape(weight.shape[-2:])
    weight = weight.T if call.params.get("transWeight", True) else weight
    shift = torch.zeros((), device=x.device) if bias is None else bias.float()
    if scale is None:
        y = _matmul(x, weight)
    elif x.dtype == torch.int8:
        if scale.dtype == torch.int64:
            scale = (scale.cpu() & _PACKED_SCALE_BITS).int().view(torch.float32).to(x.device)
        y = (x.float() @ weight.float() + shift) * scale
    else:
        if call.params.get("quantType") == _PER_GROUP:
            size = int(call.params["quantGroupSize"])
            scale = scale.repeat_interleave(size, 0)[: len(weight)]
            shift = shift if bias is None else shift.repeat_interleave(size, 0)[: len(weight)]
        y = _matmul(x, ((weight.float() + shift) * scale.float()).to(x.dtype))
    if "token_scale" in named:
        y = y * named["token_scale"].view(*x.shape[:-1], 1)
    return y.to(torch_dtype(call.output.dtype))


def _matmul(x: Tensor, weight: Tensor) -> Tensor:
    # On the CPU, torch's own half-precision products are slow or missing.
    return x.float() @ weight.float() if x.device.type == "cpu" else x @ weight


COLLECTIVES: dict[str, Callable[[AtbCall], Any]] = {
    "AllGatherOperation": lambda call: torch.stack(exchanges.all_gather(call.tensors[0])),
    "AllReduceOperation": _all_reduce,
    "AllToAllOperation": _all_to_all,
    "BroadcastOperation": lambda call: exchanges.broadcast(call.tensors[0], int(call.params.get("rankRoot", 0))),
    "LinearParallelOperation": _linear_parallel,
    "ReduceScatterOperation": lambda call: exchanges.reduce_scatter(
        call.tensors[0], call.params.get("reduceType", "sum")
    ),
}
