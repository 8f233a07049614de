"""The parameters and tensors that PagedAttention accepts on each chip."""

from goldenstore.recorders.references.atb.operation import REQUIRED, Operand, Rules
from goldenstore.recorders.references.atb.operations._attention import SCALES, state_heads
from goldenstore.recorders.references.atb.rules.row import (
    A1,
    A2,
    A5,
    DTYPE_NUMBERS,
    F16,
    F32,
    HALVES,
    I8,
    I32,
    I64,
    ND,
    NZ,
    P310,
)
from goldenstore.recorders.references.atb.rules.shapes import OneOf, Pattern, Size, round_up

# The values of maskType, quantType and compressType, in that order.
NO_MASK, NORMAL, ALIBI, SPECULATIVE, MASK_FREE, COMPRESSED = range(6)
INT8_CACHE, OFFLINE, ONLINE = 1, 2, 3
RAZOR = 2
MASK_FREE_BLOCK = 128

_FEW = (1, 2, 3, 5)
_TILE = 128 * 128


def state_parameters(c: Rules) -> None:
    _, groups = state_heads(c, REQUIRED)
    c.number("qkScale", REQUIRED, positive=c.chip == A5, high=1 if c.chip == A5 else None, draw=SCALES)
    c.number("qScale", 0.0)
    c.since("9.1", on=A5)
    if c.chip == A5:
        c.require(c.call["kvHeadNum"], "on Ascend950, kvHeadNum must not be 0", "I:ERROR_INVALID_TENSOR_DIM")
    full = c.chip == A2
    several = c.integer("calcType", 0, [0, 1] if c.chip in (A2, P310) else [0], draw=(0, 0, 0, 1))
    quantisations = [0, INT8_CACHE, OFFLINE, ONLINE] if full and not several else [0]
    quantised = c.integer("quantType", 0, quantisations, draw=(0, 0, 0, 0, INT8_CACHE, INT8_CACHE, OFFLINE, ONLINE))
    all_int8 = quantised in (OFFLINE, ONLINE)
    c.integer("outDataType", -1, [1, 27] if all_int8 else None)
    c.flag("hasQuantOffset", False, [False, True] if quantised == INT8_CACHE else [False])
    may_compress = full and not (several or all_int8)
    compression = c.integer("compressType", 0, [0, 1, RAZOR] if may_compress else [0], draw=(0, 0, 0, 0, 1, RAZOR))
    c.kernel_needs(c.call["kvHeadNum"] or not compression, "with compressType, kvHeadNum must not be 0", "RT_FAIL")
    may_pause = full and not several and compression != RAZOR
    c.flag("batchRunStatusEnable", False, [False, True] if may_pause else [False], draw=(False, False, True))
    plain = c.chip in (A2, P310) and not (several or quantised or compression)
    log_n = c.integer("scaleType", 0, [0, 1] if plain else [0], draw=(0, 0, 1))
    by_head = c.integer("inputLayout", 0, [0, 1] if plain and not log_n else [0], draw=(0, 0, 1))
    may_combine = full and c.call["kvHeadNum"] == 1 and not (compression or log_n or by_head or quantised == INT8_CACHE)
    combined = c.integer("mlaVHeadSize", 0, range(577) if may_combine else [0], draw=(0, 16))

    if c.chip == A5 or compression == RAZOR:
        masks = [NO_MASK]
    elif several and full:
        masks = [NO_MASK, SPECULATIVE] if combined else [NORMAL, SPECULATIVE]
    elif several:
        masks = [NO_MASK, SPECULATIVE, MASK_FREE, COMPRESSED]
    else:
        masks = [NO_MASK, NORMAL, *[ALIBI] * (not combined), *[COMPRESSED] * (c.chip == P310)]
    if c.integer("maskType", NO_MASK, masks, draw=[mask for mask in masks if mask != COMPRESSED]) == COMPRESSED:
        c.since("9.1", on=P310)
    c.keep(tiled=c.chip in (P310, A1), all_int8=all_int8, cache_heads=1 if compression else groups)


def state_tensors(c: Rules) -> None:
    heads, quantised, mask_free = c.call["heads"], c.call["quantType"], c.call["maskType"] == MASK_FREE
    tokens = Size(draw=(3, 7, 16, 19) if c.call["calcType"] else _FEW)
    head = Size(high=256 if _is_restricted(c) else 576, multiple=16 if c.call["tiled"] else 1, draw=(32, 64, 128))
    query = c.input("query", I8 if c.call["all_int8"] else HALVES, [tokens, heads, head])
    dtype = DTYPE_NUMBERS[c.call["outDataType"]] if c.call["all_int8"] else query.dtype
    rows, _, size = query.shape
    blocks, block_size, value_size = _caches(c, query)

    # With compression, each key head of each token is a sequence.
    per_token = c.call["groups"] if c.call["compressType"] else 1
    count: int | Size = rows * per_token
    if c.call["calcType"]:
        count = Size(high=rows, draw=_FEW)
    elif c.call["batchRunStatusEnable"] and per_token == 1:
        count = Size(rows, draw=(rows, rows + 1, rows + 2))
    slot = 3 if c.call["mlaVHeadSize"] else 4
    (sequences,) = c.input("lengths", I32, [count], index=slot, host=True, legal=(1, block_size + 1)).shape
    c.require(c.chip != A5 or sequences <= blocks, "each sequence needs a block of its own")
    c.require(sequences <= 8192 or not c.call["mlaVHeadSize"], "mlaVHeadSize allows at most 8192 sequences")
    longest = -(-rows // sequences) if c.call["calcType"] else 1
    width = Size(-(-longest // block_size), draw=(2, 3) if mask_free else (1, 2, 3, 4))
    c.input("block_tables", I32, [sequences, width], legal=(0, blocks))

    if c.call["maskType"] != NO_MASK:
        masks = OneOf(*_masks(c, rows, sequences // per_token, longest))
        c.input("mask", dtype, masks, NZ if c.call["tiled"] else ND)
    if c.call["batchRunStatusEnable"]:
        c.input("running", I32, [sequences], host=True, legal=(0, 2))
    scale_types = [F32, I64] if quantised == INT8_CACHE else [F32]
    for name in ("key", "value") if quantised else ():
        channels = heads if c.call["all_int8"] else c.call["groups"] * size
        scale_types = [c.input(f"{name}_scale", scale_types, [channels]).dtype]
        if c.call["hasQuantOffset"]:
            c.input(f"{name}_offset", I32, [channels], legal=(-20, 20))
    if c.call["calcType"]:
        c.input("query_lengths", I32, [sequences], host=True, legal=(1, rows + 1))
    if c.call["compressType"] == RAZOR:
        c.input("score_offsets", F32, [blocks, block_size], legal=(0, 4))
    if quantised == OFFLINE:
        c.input("weight_scale", F32, [heads], legal=(64, 127))
    if c.call["scaleType"]:
        c.input("log_n", F16 if c.call["tiled"] else F32, [sequences], legal=(1, 2))
    c.output("y", dtype, [rows, heads, value_size])
    c.keep(own_blocks=c.chip == A5, block_size=block_size, value_size=value_size)
    if c.chip != A5:
        _state_kernel_limits(c, query, sequences, is_scale_packed=quantised == INT8_CACHE and scale_types == [I64])


def _state_kernel_limits(c: Rules, query: Operand, sequences: int, is_scale_packed: bool) -> None:
    """States what ATB's own kernels and their tiling ask, beyond the operation's checks."""
    (_, heads, size), block, value_size = query.shape, c.call["block_size"], c.call["value_size"]
    c.kernel_needs(block % 16 == 0, "the block size must be a multiple of 16")
    if size == value_size <= 256:
        fits = block % 128 == 0 if size == 256 and block >= 128 else size * block <= _TILE
        c.kernel_needs(fits, f"a block must hold at most {_TILE} values of one head")
    if c.call["calcType"]:
        fits = block <= 128 and heads <= 256 and sequences <= 2000
        c.kernel_needs(fits, "calcType 1 takes at most 2000 sequences, 256 heads and blocks of 128")
        c.kernel_needs(heads * size <= _TILE or c.call["mlaVHeadSize"], f"calcType 1 takes tokens of at most {_TILE}")
    if c.call["quantType"] == INT8_CACHE and c.call["compressType"]:
        c.kernel_needs(query.dtype == F16, "a compressed int8 cache needs a float16 query", "RT_FAIL")
    if is_scale_packed:
        rule = "int64 scales need a float16 query, a head size of at most 128, and blocks no longer than that size"
        c.kernel_needs(query.dtype == F16 and block <= size <= 128, rule, "RT_FAIL")


def _is_restricted(c: Rules) -> bool:
    """Whether keys and values must have one head size, of at most 256."""
    special = c.call["calcType"] or c.call["quantType"] or c.call["scaleType"] or c.call["compressType"]
    return c.call["tiled"] or bool(special and not c.call["mlaVHeadSize"])


def _caches(c: Rules, query: Operand) -> tuple[int, int, int]:
    """States the caches, and returns the number of blocks, the block size and the values' head size."""
    size, groups, combined = query.shape[2], c.call["cache_heads"], c.call["mlaVHeadSize"]
    dtype, blocks = I8 if c.call["quantType"] else query.dtype, Size(draw=(3, 8, 13))
    largest = 128 * 128 // size if _is_restricted(c) else 256 if (size, combined) == (576, 512) else 128
    block: int | Size = Size(high=largest if _is_restricted(c) or size > 256 else None, draw=(16, 32, 64, 128))
    if c.call["tiled"]:
        block = MASK_FREE_BLOCK if c.call["maskType"] == MASK_FREE else Size(16, largest, 16, draw=(16, 32, 64, 128))
        keys = c.input("key_cache", dtype, [blocks, groups * size // 16, block, 16], NZ)
        c.input("value_cache", dtype, keys.shape, NZ)
        return keys.shape[0], keys.shape[2], size
    by_head = c.call["inputLayout"]
    keys = c.input("key_cache", dtype, [blocks, *([groups, block] if by_head else [block, groups]), size])
    block_size = keys.shape[2 if by_head else 1]
    c.require(combined <= size, "mlaVHeadSize must not exceed the keys' head size")
    if combined:
        return keys.shape[0], block_size, combined
    free = Size(high=576 if block_size <= 128 else 256, draw=(size, size, size, 32))
    same = by_head or c.chip == A5 or _is_restricted(c)
    return keys.shape[0], block_size, c.input("value_cache", dtype, [*keys.shape[:3], size if same else free]).shape[3]


def _masks(c: Rules, rows: int, sequences: int, longest: int) -> list[Pattern]:
    """Returns the shapes that the mask may have. `longest` is the fewest queries that the longest sequence can have."""
    kind, heads = c.call["maskType"], c.call["heads"]
    if kind in (MASK_FREE, COMPRESSED):
        side = MASK_FREE_BLOCK if kind == MASK_FREE else 2048
        return [[1, side // 16, side, 16]]
    if c.call["tiled"]:
        strips = Size(-(-longest // 16), draw=(2, 3, 9))
        if kind == SPECULATIVE:
            return [[1, strips, round_up(rows, 16), 16]]
        return [
            [planes, strips, 16, 16] for planes in ([sequences * heads, heads] if kind == ALIBI else [sequences, 1])
        ]
    columns = Size(longest, draw=(32, 45, 130))
    if kind == SPECULATIVE:
        return [[rows, columns]]
    if kind == ALIBI:
        return [[sequences, heads, 1, columns], [heads, 1, columns]]
    if c.call["calcType"]:
        return [[max(longest, 256)] * 2, [columns, columns]]
    return [[sequences, 1, columns], [1, columns]]
