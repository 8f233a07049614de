"""References for the products of tensor parallelism, each fused with the sum of every rank's share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.execution.groups import GroupLabel
from goldenstore.recorders.references.collectives import Exchange, collective
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    DtypeArgument,
    chosen_dtype,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.products import dequantised_weight, linear, scaled_product


def require_group(name: str, group: str) -> None:
    """Checks that an argument stands for a group of the case's ranks. Any other text names nothing on a real host."""
    require(isinstance(group, GroupLabel), f"{name} must be a group, written as {{group: LABEL}} in a suite")


def _require_operands(x1: Tensor, x2: Tensor, hcom: str, reduce_op: str, comm_turn: int) -> None:
    require_group("hcom", hcom)
    require_choice("reduce_op", reduce_op, ["sum"])
    require_choice("comm_turn", comm_turn, [0])
    require_dtype([*HALVES, torch.int8], x1=x1, x2=x2)
    require_rank(2, 2, x2=x2)
    require_elements(x1=x1, x2=x2)
    require(x1.shape[-1:] == x2.shape[:1], "K of x1 and x2 should be same")
    # The host code passes these operands on as they are, and knows of no other strides than a transposed x2's.
    refuse(**{"operands with other strides": not (x1.is_contiguous() and (x2.is_contiguous() or x2.T.is_contiguous()))})


def _summed(shares: Sequence[Tensor]) -> Tensor:
    """The sum of the ranks' shares. They travel in 16 bits, and each addition is rounded."""
    total = shares[0]
    for share in shares[1:]:
        require_like(total, **{"each rank's product": share})
        total = (widen(total) + widen(share)).to(total.dtype)
    return total


@collective("torch_npu.npu_mm_all_reduce_base")
def npu_mm_all_reduce_base(
    x1: Tensor,
    x2: Tensor,
    hcom: str,
    *,
    reduce_op: str = "sum",
    bias: Tensor | None = None,
    antiquant_scale: Tensor | None = None,
    antiquant_offset: Tensor | None = None,
    x3: Tensor | None = None,
    dequant_scale: Tensor | None = None,
    pertoken_scale: Tensor | None = None,
    comm_quant_scale_1: Tensor | None = None,
    comm_quant_scale_2: Tensor | None = None,
    antiquant_group_size: int = 0,
    comm_turn: int = 0,
    group_sizes: Sequence[int] | None = None,
    y_dtype: DtypeArgument = None,
    x1_dtype: DtypeArgument = None,
    x2_dtype: DtypeArgument = None,
    dequant_scale_dtype: DtypeArgument = None,
    pertoken_scale_dtype: DtypeArgument = None,
    comm_quant_mode: int = 0,
    comm_mode: str | None = None,
) -> Exchange[Tensor, Tensor]:
    """The sum over all ranks of x1 @ x2 + bias + x3, on every rank.

    Modes: 16-bit operands; an int8 weight, scaled by tensor, channel or group; int8 operands, scaled by tensor,
    channel and token.

    Refuses: quantised communication; the 950's narrow types and comm_mode; operands with other strides than a
    transposed x2's.
    """
    refuse(comm_quant_scale_1=comm_quant_scale_1, comm_quant_scale_2=comm_quant_scale_2, comm_mode=comm_mode)
    refuse(group_sizes=group_sizes, y_dtype=y_dtype, x1_dtype=x1_dtype, x2_dtype=x2_dtype)
    refuse(dequant_scale_dtype=dequant_scale_dtype, pertoken_scale_dtype=pertoken_scale_dtype)
    refuse_unless("comm_quant_mode", comm_quant_mode, [0])
    require_rank(2, 3, x1=x1)
    _require_operands(x1, x2, hcom, reduce_op, comm_turn)
    require_shape(x2.shape[1:], bias=bias)
    quantises_both, quantises_weight = x1.dtype == torch.int8, x1.dtype != x2.dtype
    require(x2.dtype in (x1.dtype, torch.int8), "x2 must have the dtype of x1, or be int8")
    require((dequant_scale is not None) == quantises_both, "dequant_scale goes with int8 operands")
    require((antiquant_scale is not None) == quantises_weight, "antiquant_scale goes with an int8 x2 and a 16-bit x1")
    require(antiquant_offset is None or quantises_weight, "antiquant_offset needs antiquant_scale")
    require(pertoken_scale is None or quantises_both, "pertoken_scale needs dequant_scale")
    require(x2.dtype != torch.int8 or max(x2.shape) <= 65535, "K and N of an int8 x2 must be at most 65535")
    rows = x1.flatten(0, -2)
    if dequant_scale is not None:
        dtype = torch.bfloat16 if dequant_scale.dtype == torch.bfloat16 else torch.float16
        scale_of_float16 = torch.int64 if pertoken_scale is None else torch.float32
        require_dtype([torch.bfloat16, scale_of_float16], dequant_scale=dequant_scale)
        require_choice("the shape of dequant_scale", dequant_scale.shape, [(1,), x2.shape[1:], (1, x2.shape[1])])
        require_dtype([torch.int32], bias=bias)
        product = scaled_product(rows, x2, dequant_scale, pertoken_scale, bias, dtype)
    else:
        dtype, group = x1.dtype, antiquant_group_size
        require_dtype([dtype], bias=bias)
        if antiquant_scale is not None:
            require(group == 0 or group in range(32, len(x2), 32), "a group must be a multiple of 32, and less than K")
            x2 = dequantised_weight(x2, antiquant_scale, antiquant_offset, group, dtype)
        product = linear(rows, x2, bias)
    share = product.to(dtype).reshape(*x1.shape[:-1], -1)
    require_like(share, x3=x3)
    shares = yield share if x3 is None else (widen(share) + widen(x3)).to(dtype)
    require_choice("the number of ranks", len(shares), [2, 4, 8])
    return _summed(shares)


@collective("torch_npu.npu_mm_reduce_scatter_base")
def npu_mm_reduce_scatter_base(
    input: Tensor,
    x2: Tensor,
    hcom: str,
    world_size: int,
    *,
    reduce_op: str = "sum",
    bias: Tensor | None = None,
    x1_scale: Tensor | None = None,
    x2_scale: Tensor | None = None,
    comm_turn: int = 0,
    output_dtype: DtypeArgument = None,
    comm_mode: str | None = None,
) -> Exchange[Tensor, Tensor]:
    """The sum over all ranks of their products, of whose rows each rank gets an equal part.

    Modes: 16-bit operands; with comm_mode aiv, also bias, and int8 operands scaled by channel and token.

    Refuses: bias in the other modes, where it must be zero; float8 operands; operands with other strides than a
    transposed x2's.
    """
    require_choice("comm_mode", comm_mode, [None, "ai_cpu", "aiv", "ccu"])
    on_vector_cores = comm_mode == "aiv"
    refuse(**{"bias unless comm_mode is aiv": bias is not None and not on_vector_cores})
    require_choice("world_size", world_size, [2, 4, 8] if on_vector_cores else [2, 4, 8, 16, 32])
    require_rank(2, 2, x1=input)
    _require_operands(input, x2, hcom, reduce_op, comm_turn)
    require_dtype([input.dtype], x2=x2)
    require(256 <= len(x2) < 65535, "K must lie in [256, 65535)")
    require(len(input) % world_size == 0, "world_size must divide the rows of x1")
    require_shape(x2.shape[1:], bias=bias)
    require((x2_scale is not None) == (input.dtype == torch.int8), "x2_scale goes with int8 operands")
    if x2_scale is None:
        require(x1_scale is None, "x1_scale needs x2_scale")
        require_dtype([input.dtype], bias=bias)
        share = linear(input, x2, bias).to(input.dtype)
    else:
        require(on_vector_cores, "When comm_mode is ai_cpu, quantization not supported")
        require_dtype([torch.float32, torch.int64], x2_scale=x2_scale)
        require_dtype([torch.float32], bias=bias)
        require_shape([1, x2.shape[1]], x2_scale=x2_scale)
        require_shape([len(input), 1], x1_scale=x1_scale)
        is_packed = x2_scale.dtype == torch.int64
        dtype = torch.float16 if is_packed else chosen_dtype("output_dtype", output_dtype, [torch.bfloat16, torch.half])
        # A packed scale is applied as the product leaves the matrix unit, which rounds it before the other terms.
        product = scaled_product(input, x2, x2_scale, None, None, dtype)
        product = widen(product.to(dtype)) if is_packed else product
        product = product if x1_scale is None else product * x1_scale
        share = (product if bias is None else product + bias).to(dtype)
    shares = yield share
    require(len(shares) == world_size, f"world_size is {world_size}, but {len(shares)} ranks made the call")
    own_rank = next(rank for rank, sent in enumerate(shares) if sent is share)
    return _summed(shares).chunk(world_size)[own_rank].clone()
