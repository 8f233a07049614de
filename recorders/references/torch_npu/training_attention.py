"""References for flash attention in training, and for merging attention that was computed in parts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import attention, widen
from goldenstore.recorders.references.torch_npu.attention_inputs import (
    UNLIMITED,
    Masking,
    corner,
    from_bnsd,
    require_batch,
    require_heads,
    to_bnsd,
)
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    refuse,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes
from goldenstore.recorders.references.unrequested import unrequested

# The operator repeats each row's float32 maximum and sum eight times, to fill a 32-byte block.
_LANES = 8


def _packed_lengths(name: str, totals: Sequence[int] | None, tokens: int) -> list[int]:
    require(totals, f"the TND layout needs {name}")
    require(len(totals or ()) <= 2048, "there may be at most 2048 packed sequences")
    refuse(**{f"zeros at the end of {name}": bool(totals and totals[-1] == 0)})
    lengths = group_sizes(name, totals or [], tokens, cumulative=True)
    refuse(**{f"tokens beyond {name}": sum(lengths) != tokens})
    return lengths


def _check_packed_mask(masking: Masking, sizes: Sequence[tuple[int, int]]) -> None:
    """Checks a mask for the TND layout, in which every query must see a key. `sizes` are the queries and the keys."""
    assert masking.mask is not None
    if masking.sparse_mode < 2:
        longest = [max(lengths) for lengths in zip(*sizes, strict=True)]
        totals = [sum(lengths) for lengths in zip(*sizes, strict=True)]
        refuse(**{"a mask over all the packed tokens": longest != totals == list(masking.mask.shape[2:])})
        require_shape(longest, atten_mask=masking.mask[0, 0])
    elif masking.sparse_mode > 2:
        ahead = 0 if masking.sparse_mode == 3 else masking.after
        require(all(queries - ahead <= keys for queries, keys in sizes), "with TND, every query must see a key")
        require(masking.sparse_mode == 3 or masking.before >= 0, "with TND, pre_tockens must not be negative")


@reference("torch_npu.npu_fusion_attention", intermediates="float32 forward")
def npu_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    pse: Tensor | None = None,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = UNLIMITED,
    next_tockens: int = UNLIMITED,
    inner_precise: int = 0,
    prefix: Sequence[int] | None = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    softmax_layout: str = "",
    sink: Tensor | None = None,
    dropout_mask: Tensor | None = None,
    seed: int = 0,
    offset: int = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, int]:
    """Attention for training, with each row's softmax maximum and sum.

    Modes: BSH, SBH, BSND, BNSD and TND; grouped heads; a smaller value head; sparse_mode 0 to 4; pse; gradients.

    Refuses: dropout; prefix and sparse_mode 5 to 8; sink; pse with TND or compressed; empty tensors.
    """
    refuse(padding_mask=padding_mask, prefix=prefix, sink=sink, dropout=keep_prob != 1, dropout_mask=dropout_mask)
    layout = input_layout.upper()
    require_choice("input_layout", layout, ["BSH", "SBH", "BSND", "BNSD", "TND"])
    require_choice("softmax_layout", softmax_layout, ["", "TND"] if layout == "TND" else [""])
    require_dtype(FLOATS, query=query)
    require_dtype([query.dtype], key=key, value=value, pse=pse)
    query = to_bnsd(query, layout, head_num)
    require(1 <= query.shape[-1] <= 768, "the head size must be 1 to 768")
    require(head_num <= 256, "there may be at most 256 heads")
    key_heads = key.shape[-1] // query.shape[-1]
    key, value = to_bnsd(key, layout, key_heads), to_bnsd(value, layout, key_heads)
    require_heads(query, key, value, head_num)
    require(len(query) == len(key) and value.shape[-1] <= key.shape[-1], "key and value do not fit the query")
    if atten_mask is not None:
        require_dtype([torch.bool, torch.uint8], atten_mask=atten_mask)
        require_choice(
            "the rank of atten_mask", atten_mask.dim(), [2] if layout == "TND" or sparse_mode > 1 else [2, 4]
        )
    masking = Masking(atten_mask, sparse_mode, pre_tockens, next_tockens)
    refuse(**{"empty tensors": not (query.numel() and key.numel() and value.numel())})
    if pse is not None:
        refuse(**{"pse with TND": layout == "TND", "compressed pse": pse.shape[-2] not in (1, query.shape[2])})

    if layout == "TND":
        queries = query[0].split(_packed_lengths("actual_seq_qlen", actual_seq_qlen, query.shape[2]), dim=1)
        lengths = _packed_lengths("actual_seq_kvlen", actual_seq_kvlen, key.shape[2])
        sequences = list(zip(queries, key[0].split(lengths, dim=1), value[0].split(lengths, dim=1), strict=True))
    else:
        sequences = list(zip(query, key, value, strict=True))
    require_batch("atten_mask", masking.mask, len(sequences), head_num)
    require_batch("pse", pse, len(sequences), head_num)
    if masking.mask is not None and sparse_mode < 2 and layout != "TND":
        require_shape([*masking.mask.shape[:2], query.shape[2], key.shape[2]], atten_mask=masking.mask)
        require(len(masking.mask) == len(query) or masking.mask.shape[1] == 1, "a mask by head must be by batch too")
    if masking.mask is not None and layout == "TND":
        _check_packed_mask(masking, [(q.shape[1], k.shape[1]) for q, k, _ in sequences])
    require(pse is None or pse.shape[1::2] == (head_num, key.shape[2]), "pse must have each head and each key")
    parts = []
    for index, (q, k, v) in enumerate(sequences):
        size = q.shape[1], k.shape[1]
        # Unlike the inference operators, this one scales its bias too.
        bias = None if pse is None else widen(corner(pse, index, *size)) * scale
        part = attention.attend(q, k, v, scale, hidden=masking.hidden(index, *size), bias=bias)
        # A query that sees no key has no maximum.
        parts.append([unspecified(x, part.row_sum == 0) for x in part])
    outputs, maxima, sums = zip(*parts, strict=True)

    def statistic(rows: Sequence[Tensor]) -> Tensor:
        if layout != "TND":
            joined = torch.stack(list(rows))
        elif softmax_layout == "TND":
            joined = torch.cat(list(rows), dim=1).transpose(0, 1)
        else:
            # Each sequence is stored head by head, although the shape says (tokens, heads).
            joined = torch.cat([row.flatten() for row in rows]).reshape(-1, head_num, 1)
        return joined.detach().repeat_interleave(_LANES, dim=-1)

    output = torch.cat(outputs, dim=1).unsqueeze(0) if layout == "TND" else torch.stack(outputs)
    scores = head_num * sum(q.shape[1] * k.shape[1] for q, k, _ in sequences)
    output = from_bnsd(output.to(query.dtype), layout)
    # Without dropout, the seed and the offset that come back may never have been set.
    random_state = unspecified(torch.tensor(seed)), unspecified(torch.tensor(offset))
    return output, statistic(maxima), statistic(sums), unrequested(query.new_zeros(0)), *random_state, scores


@reference("torch_npu.npu_attention_update", intermediates="float32")
def npu_attention_update(
    lse: Sequence[Tensor], local_out: Sequence[Tensor], update_type: int
) -> tuple[Tensor, Tensor | None]:
    """Joins attention over several shards of the keys by their log-sum-exps.

    Modes: with or without the joint log-sum-exp.
    """
    require(1 <= len(lse) == len(local_out) <= 16, "lse and local_out must both have 1 to 16 tensors")
    require_choice("update_type", update_type, [0, 1])
    require_dtype([torch.float32], lse=lse[0])
    require_dtype(FLOATS, local_out=local_out[0])
    require_rank(2, 2, local_out=local_out[0])
    require_shape(local_out[0].shape[:1], lse=lse[0])
    for total, part in zip(lse, local_out, strict=True):
        require_like(lse[0], lse=total)
        require_like(local_out[0], local_out=part)
    require_elements(lse=lse[0])
    require(local_out[0].shape[1] in range(8, 513, 8), "the head size must be a multiple of 8, at most 512")
    output, total = attention.merge(torch.stack(list(local_out)), torch.stack(list(lse)))
    return output.to(local_out[0].dtype), total if update_type else None


@reference("torch_npu.npu_ring_attention_update", intermediates="float32")
def npu_ring_attention_update(
    prev_attn_out: Tensor,
    prev_softmax_max: Tensor,
    prev_softmax_sum: Tensor,
    cur_attn_out: Tensor,
    cur_softmax_max: Tensor,
    cur_softmax_sum: Tensor,
    *,
    actual_seq_qlen: Tensor | None = None,
    input_layout: str = "SBH",
    input_softmax_layout: str = "",
) -> tuple[Tensor, Tensor, Tensor]:
    """Joins two results of `npu_fusion_attention` by their softmax maxima and sums.

    Modes: SBH; TND with statistics in TND.

    Refuses: TND with statistics stored head by head.
    """
    require_choice("input_layout", input_layout, ["SBH", "TND"])
    require_choice("input_softmax_layout", input_softmax_layout, ["", "SBH", "TND"])
    require_rank(3, 3, prev_attn_out=prev_attn_out)
    require_rank(3, 4, prev_softmax_max=prev_softmax_max)
    if input_layout == "TND":
        require(actual_seq_qlen is not None, "the TND layout needs actual_seq_qlen")
        refuse(**{"TND with statistics stored head by head": input_softmax_layout != "TND"})
    require_dtype(FLOATS, prev_attn_out=prev_attn_out)
    require_dtype([torch.float32], prev_softmax_max=prev_softmax_max)
    require_like(prev_attn_out, cur_attn_out=cur_attn_out)
    require_like(
        prev_softmax_max,
        prev_softmax_sum=prev_softmax_sum,
        cur_softmax_max=cur_softmax_max,
        cur_softmax_sum=cur_softmax_sum,
    )
    require_elements(prev_attn_out=prev_attn_out)
    batch, heads, tokens, head_size = to_bnsd(prev_attn_out, input_layout, prev_softmax_max.shape[1]).shape
    rows = [tokens, heads] if input_layout == "TND" else [batch, heads, tokens]
    require_shape([*rows, _LANES], prev_softmax_max=prev_softmax_max)
    if input_layout == "TND":
        require_dtype([torch.int64], actual_seq_qlen=actual_seq_qlen)
        require(heads <= 256 and head_size in range(64, 769, 64), "TND takes up to 256 heads of 64, 128 ... 768")
        assert actual_seq_qlen is not None
        require_rank(1, 1, actual_seq_qlen=actual_seq_qlen)
        sizes = group_sizes("actual_seq_qlen", actual_seq_qlen, tokens, cumulative=True)
        require(sum(sizes) == tokens, "actual_seq_qlen must end at the number of tokens")
    statistics = prev_softmax_max, prev_softmax_sum, cur_softmax_max, cur_softmax_sum
    # CANN defines the result only if each row holds eight copies of one number.
    are_copies = all(((x == x[..., :1]) | x.isnan().all(-1, keepdim=True)).all() for x in statistics)
    refuse(**{"statistics whose eight copies differ": not are_copies})
    row_max = torch.maximum(prev_softmax_max, cur_softmax_max)
    previous = prev_softmax_sum * torch.exp(prev_softmax_max - row_max)
    current = cur_softmax_sum * torch.exp(cur_softmax_max - row_max)
    row_sum = previous + current

    def weighted(output: Tensor, mass: Tensor) -> Tensor:
        share = (mass / row_sum)[..., :1]
        share = share if input_layout == "SBH" else to_bnsd(share, "TND", 0)
        return widen(to_bnsd(output, input_layout, row_max.shape[1])) * share

    output = weighted(prev_attn_out, previous) + weighted(cur_attn_out, current)
    return from_bnsd(output.to(prev_attn_out.dtype), input_layout), row_max, row_sum
