"""References for vllm-ascend's matrix products, among them those of LoRA adapters (arXiv:2310.18547)."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import row_groups
from goldenstore.recorders.references.vllm_ascend.layouts import refuse_strided


@reference("torch.ops._C_ascend.batch_matmul_transpose", intermediates="float32")
def batch_matmul_transpose(
    tensor_a: Tensor, tensor_b: Tensor, tensor_c: Tensor, format_mode: str | None = None, quant_mode: str | None = None
) -> None:
    """Multiplies each head of each token by that head's matrix, into tensor_c.

    Refuses: NZ weights.
    """
    require_choice("format_mode", format_mode, [None, "ND", "NZ"])
    refuse_unless("format_mode", format_mode, [None, "ND"])
    # The operator checks quant_mode, but takes no quantised operands.
    require_choice("quant_mode", quant_mode, [None, "per_channel_symm", "per_channel_asymm", "per_token_symm"])
    require_dtype(HALVES, tensor_a=tensor_a)
    require_dtype([tensor_a.dtype], tensor_b=tensor_b, tensor_c=tensor_c)
    require_rank(3, 3, tensor_a=tensor_a, tensor_b=tensor_b)
    require_shape([*tensor_a.shape[1:], tensor_b.shape[2]], tensor_b=tensor_b)
    require_elements(tensor_a=tensor_a, tensor_b=tensor_b)
    refuse_strided(tensor_a=tensor_a, tensor_b=tensor_b, tensor_c=tensor_c)
    product = (widen(tensor_a).transpose(0, 1) @ widen(tensor_b)).transpose(0, 1)
    require(tensor_c.numel() == product.numel(), f"tensor_c must hold a result of shape {list(product.shape)}")
    tensor_c.copy_(product.reshape(tensor_c.shape).to(tensor_c.dtype))


def _adapted(x: Tensor, weight: Tensor, indices: Tensor, y: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The rows that have an adapter, and the product of each with its adapter's matrix. A negative index means none."""
    require_rank(2, 2, x=x, y=y)
    require_rank(3, 4, weight=weight)
    require_dtype([torch.int64], indices=indices)
    require(indices.shape == x.shape[:1] == y.shape[:1], "x, y and the indices must have the same number of rows")
    require_shape([len(weight), *[1] * (weight.dim() - 3), width, x.shape[1]], weight=weight)
    require((indices < len(weight)).all(), "an index lies beyond the adapters")
    require_elements(x=x, weight=weight)
    refuse_strided(x=x, weight=weight, indices=indices, y=y)
    # The kernels copy the 16-bit side of the product in whole blocks of 32 bytes, and do not check its size.
    refuse(**{"a hidden size that is no multiple of 16": max(width, x.shape[1]) % 16 != 0})
    rows = torch.arange(len(x))[indices >= 0]
    matrices = widen(weight.flatten(0, -3)[indices[rows]])
    return rows, (matrices * widen(x[rows]).unsqueeze(1)).sum(-1)


def _by_token(lora_indices: Tensor, seq_len: Tensor, tokens: int) -> Tensor:
    """Expands an adapter for each sequence into one for each token. Tokens past the last sequence get none."""
    require_dtype([torch.int64], lora_indices=lora_indices, seq_len=seq_len)
    require(len(lora_indices) >= len(seq_len), "lora_indices must have an entry for each sequence")
    require((seq_len >= 0).all(), "seq_len must not be negative")
    refuse_strided(lora_indices=lora_indices, seq_len=seq_len)
    owners = row_groups(seq_len.tolist())[:tokens]
    return torch.cat((lora_indices[owners], lora_indices.new_full([tokens - len(owners)], -1)))


@reference("torch.ops._C_ascend.bgmv_shrink", intermediates="float32")
def bgmv_shrink(x: Tensor, weight: Tensor, indices: Tensor, y: Tensor, scale: float) -> None:
    """Overwrites each row of y with the scaled product of that token and its LoRA adapter's first matrix.

    Modes: tokens without an adapter, whose rows are left alone.

    Refuses: a width of x that is no multiple of 16.
    """
    require_dtype(HALVES, x=x)
    require_dtype([x.dtype], weight=weight)
    require_dtype([torch.float32], y=y)
    require(x.shape[-1] > y.shape[-1], "x must be wider than y")
    rows, product = _adapted(x, weight, indices, y, y.shape[-1])
    y[rows] = product * scale


@reference("torch.ops._C_ascend.bgmv_expand", intermediates="float32")
def bgmv_expand(x: Tensor, weight: Tensor, indices: Tensor, y: Tensor, slice_offset: int, slice_size: int) -> Tensor:
    """Adds to a slice of each row of y the product of that token and its LoRA adapter's second matrix.

    Modes: tokens without an adapter, whose rows are left alone.

    Refuses: ranks other than 8, 16, 32 and 64, for which the kernel has no code; a slice_size that is no multiple
    of 16.
    """
    require_dtype(HALVES, y=y)
    require_dtype([y.dtype], weight=weight)
    require_dtype([torch.float32], x=x)
    require(x.shape[-1] <= slice_size, "x must not be wider than the slice")
    require(0 <= slice_offset <= y.shape[-1] - slice_size, "the slice must lie within y")
    refuse_unless("rank", x.shape[-1], [8, 16, 32, 64])
    rows, product = _adapted(x, weight, indices, y, slice_size)
    columns = y[:, slice_offset : slice_offset + slice_size]
    columns[rows] = (widen(columns[rows]) + product).to(y.dtype)
    return y


@reference("torch.ops._C_ascend.sgmv_shrink", intermediates="float32")
def sgmv_shrink(x: Tensor, weight: Tensor, lora_indices: Tensor, seq_len: Tensor, y: Tensor, scale: float) -> None:
    """`bgmv_shrink` with an adapter for each sequence."""
    bgmv_shrink(x, weight, _by_token(lora_indices, seq_len, len(x)), y, scale)


@reference("torch.ops._C_ascend.sgmv_expand", intermediates="float32")
def sgmv_expand(
    x: Tensor, weight: Tensor, lora_indices: Tensor, seq_len: Tensor, y: Tensor, slice_offset: int, slice_size: int
) -> Tensor:
    """`bgmv_expand` with an adapter for each sequence."""
    return bgmv_expand(x, weight, _by_token(lora_indices, seq_len, len(x)), y, slice_offset, slice_size)
