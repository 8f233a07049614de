"""The parameters and tensors that SelfAttention accepts on each chip.

Any mode can be checked, but cases are generated only for the modes that have a reference.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from goldenstore.recorders.references.atb.operation import Drawing, Operand, Rules
from goldenstore.recorders.references.atb.operations._attention import SCALES, is_tiled, plane_size, state_heads
from goldenstore.recorders.references.atb.operations._sequence_cache import cache_shape
from goldenstore.recorders.references.atb.rules.row import (
    A1,
    A2,
    A5,
    BF16,
    BOOL,
    DTYPE_NUMBERS,
    F16,
    F32,
    HALVES,
    I8,
    I32,
    ND,
    NZ,
    P310,
    U8,
)
from goldenstore.recorders.references.atb.rules.shapes import ANY, Axes, OneOf, Pattern, Size, round_up

# The values of calcType, maskType, kernelType and quantType, in that order.
CACHED, ENCODER, DECODER, PA_ENCODER, PREFIX_ENCODER = range(5)
NO_MASK, NORMAL, ALIBI, COMPRESSED, ALIBI_COMPRESSED, ALIBI_SQRT, ALIBI_LEFT, WINDOW, WINDOW_COMPRESSED = range(9)
CAUSAL = 9
WITH_SLOPES = (ALIBI_COMPRESSED, ALIBI_SQRT, ALIBI_LEFT)
HIGH_PRECISION, FAST_EXPONENT = 1, 2
OFFLINE, ONLINE = 2, 3

_TOKENS = Size(draw=(5, 15, 16, 17, 33, 64, 130))
_HEAD_SIZES = (16, 32, 64, 128)


def state_parameters(c: Rules) -> None:
    state_heads(c, 0)
    modes = {A2: range(5), P310: range(4)}.get(c.chip, range(PA_ENCODER, PA_ENCODER + 1))
    mode = c.integer("calcType", CACHED, modes, draw=(CACHED, ENCODER, DECODER, PA_ENCODER, PA_ENCODER, PA_ENCODER))
    prefix, encoder = mode == PREFIX_ENCODER, mode == PA_ENCODER
    usual_masks = [NO_MASK, NORMAL, NORMAL, ALIBI, WINDOW, *[COMPRESSED] * encoder]
    mask = c.integer("maskType", NO_MASK, _mask_types(c, mode), draw=usual_masks)
    window = mask in (WINDOW, WINDOW_COMPRESSED)
    c.integer("windowSize", 0, None if window else [0], low=int(window), draw=(0, 1, 3, 16, 40))
    c.integer("cacheType", 0, [0, 1] if window else [0], draw=[0])
    triangles = [1] if prefix else [0] if mask == NO_MASK else [0, 1]
    c.integer("isTriuMask", 0, triangles, draw=[1] if mask == COMPRESSED else [0, int(mask == NORMAL and encoder)])
    bypass = c.integer("kvcacheCfg", 0, [0] if encoder or prefix else [0, 1], draw=(0, 0, 1))
    c.number("qkScale", 1.0, draw=SCALES)
    q_scale = c.number("qScale", 1.0, draw=[1.0] if encoder else (1.0, 0.2))
    c.require(not prefix or q_scale == 1, "the prefix encoder takes no qScale")
    # From CANN 8.5, the step that would scale the query is given no tensor to write to.
    c.kernel_needs(c.chip == A2 or not bypass or q_scale == 1, f"on {c.soc}, kvcacheCfg 1 takes no qScale", "RT_FAIL")

    plain = prefix or window
    kernels = [HIGH_PRECISION] if prefix else [0] if window else [0, HIGH_PRECISION]
    kernel = c.integer(
        "kernelType", 0, kernels + [FAST_EXPONENT] * (c.chip == P310 and encoder and not window), draw=[0]
    )
    clamp = c.integer("clampType", 0, [0, 1] if c.chip == A2 and not plain else [0], draw=(0, 0, int(not encoder)))
    c.number("clampMin", 0.0, draw=[-0.75 if clamp else 0.0])
    c.number("clampMax", 0.0, draw=[1.25 if clamp else 0.0])
    c.flag("batchRunStatusEnable", False, [False, True] if c.chip == A2 and not plain else [False], draw=[False])
    int8 = c.integer("quantType", 0, [0, OFFLINE, ONLINE] if c.chip == A2 and encoder and not plain else [0], draw=[0])
    c.integer("outDataType", -1, [1, 27] if int8 else [-1] if prefix else None)
    may_scale = c.chip in (A2, P310) and (encoder or mode == DECODER) and not (plain or int8)
    log_n = c.integer("scaleType", 0, [0, 1] if may_scale else [0], draw=[0])
    c.require(not (log_n and encoder and c.chip == A2) or kernel == HIGH_PRECISION, "logN needs kernelType 1")
    may_combine = c.chip == A2 and encoder and (window or mask in (NO_MASK, NORMAL)) and not (log_n or clamp)
    combined = c.integer("mlaVHeadSize", 0, range(577) if may_combine else [0], draw=[0])
    if encoder:
        by_head = kernel == FAST_EXPONENT or (c.chip == A2 and (kernel, mask, combined) == (0, NO_MASK, 0))
    else:
        by_head = bool(bypass) and mask != NO_MASK
    c.integer("inputLayout", 0, [0, 1] if by_head and not (plain or int8 or log_n) else [0], draw=[0])
    if kernel == FAST_EXPONENT:
        c.since("9.0", on=P310)
        bare = q_scale == 1 and not (log_n or c.call["isTriuMask"] or c.call["clampMin"] or c.call["clampMax"])
        rule = "kernelType 2 takes a normal mask at most, and no other option"
        c.require(bare and mask in (NO_MASK, NORMAL, COMPRESSED) and c.call["outDataType"] == -1, rule)


def _mask_types(c: Rules, mode: int) -> list[int]:
    if mode == PREFIX_ENCODER:
        return [COMPRESSED, ALIBI_COMPRESSED, ALIBI_SQRT, CAUSAL]
    types = [NO_MASK, NORMAL, ALIBI, COMPRESSED]
    if c.chip in (A1, A5):
        return types
    if mode == PA_ENCODER:
        types += WITH_SLOPES if c.chip == A2 else WITH_SLOPES[:2]
    return [*types, WINDOW, *[WINDOW_COMPRESSED] * (mode != DECODER)]


def state_encoder(c: Rules) -> None:
    """States the tensors of calcType 3, in which each sequence attends to its own keys and values."""
    heads, groups, combined, int8 = (c.call[key] for key in ("heads", "groups", "mlaVHeadSize", "quantType"))
    rank = c.next_rank(*([3] if c.chip == A5 else [2, 3]))
    c.kernel_needs(c.chip == A2 or rank == 3, f"on {c.soc}, q, k and v must have three axes")
    q = c.input("q", I8 if int8 else HALVES, _by_token(rank, _TOKENS, heads, _head_size(c)))
    tokens, size = q.shape[0], math.prod(q.shape[1:]) // heads
    slot = 3 - bool(combined) + (c.call["maskType"] != NO_MASK)
    may_cross = c.chip != A5 and c.call["maskType"] in (NO_MASK, NORMAL) and not c.call["isTriuMask"]
    cross = c.choose([False] * 7 + [may_cross], lambda inputs: inputs[slot].rank == 2)
    keys = c.input("k", q.dtype, _by_token(rank, _TOKENS if cross else tokens, groups, size)).shape[0]
    c.require(combined <= size, "mlaVHeadSize must not exceed the keys' head size")
    value_size = combined
    if not combined:
        v = c.input("v", q.dtype, _by_token(rank, keys, groups, _value_size(c, size)))
        value_size = math.prod(v.shape[1:]) // groups
    c.require(size <= 576 or size != value_size, "equal head sizes must not exceed 576")

    # A row may declare more sequences than tokens. The first pattern repairs it to sequences of about eight tokens,
    # which are long enough to test something.
    fewest, pair = min(tokens, keys), [2] * cross
    counts = OneOf([*pair, max(fewest // 8, 1)], [*pair, Size(high=fewest, draw=range(1, min(fewest // 3, 5) + 1))])
    # Two kernels take any pair of lengths. The others need as many keys as queries or, on an Ascend910B, one query.
    is_tied = c.chip != A2 or not (c.call["kernelType"] or combined)
    if is_tied and keys != tokens:
        rule = "this kernel needs as many keys as queries in each sequence"
        c.kernel_needs(c.chip == A2 and keys > tokens, rule)
        counts = OneOf([2, tokens]) if keys > tokens else counts
    sequences = c.input("lengths", I32, counts, index=slot, host=True, legal=(1, fewest + 1)).shape[-1]
    _window_needs_several_queries(c, tokens, sequences)
    dtype = DTYPE_NUMBERS[c.call["outDataType"]] if int8 else q.dtype
    # seqLen is not a parameter of the operation. It tells ATB's tester which lengths to use.
    wanted = c.integers("seqLen", [], draw=lambda drawing: [] if cross else _parts(drawing, tokens, sequences))
    usable = not cross and (len(wanted), sum(wanted)) == (sequences, tokens) and min(wanted) > 0
    longest = max(wanted) if usable else -(-tokens // sequences)
    c.keep(lengths=wanted if usable else None)
    _mask(c, slot - 1, dtype, sequences, longest, longest if usable else -(-keys // sequences), snug=usable)
    _score_inputs(c, dtype)
    c.output("y", dtype, [tokens, heads * value_size] if rank == 2 else [tokens, heads, value_size])
    c.keep(tokens=tokens, head_size=size)


def state_cached(c: Rules) -> None:
    """States the tensors of calcType 0 to 2, in which each sequence attends to its part of a cache.

    New keys and values are first appended to the cache, unless kvcacheCfg asks to bypass that.
    """
    heads, groups, bypass = c.call["heads"], c.call["groups"], c.call["kvcacheCfg"]
    decoder, rank = c.call["calcType"] == DECODER, c.next_rank(2, 4)
    few = Size(draw=(1, 2, 3, 5))
    flat = _by_token(2, few if decoder else _TOKENS, heads, _head_size(c))
    q = c.input("q", HALVES, flat if rank == 2 else [few, few, heads, _head_size(c)])
    leading = q.shape[: rank // 2]
    tokens = math.prod(leading)
    size = value_size = q.numel // (tokens * heads)
    if not bypass:
        c.input("k", q.dtype, [tokens, groups * size] if rank == 2 else [*leading, groups, size])
        value = _value_size(c, size)
        v = c.input("v", q.dtype, _by_token(2, tokens, groups, value) if rank == 2 else [*leading, groups, value])
        value_size = v.numel // (tokens * groups)
    c.require(groups * size % 16 == groups * value_size % 16 == 0, "a token's keys must be a multiple of 16 values")

    masked = c.call["maskType"] != NO_MASK and not (decoder and c.call["maskType"] == WINDOW)
    slot = (3 if bypass else 5) + masked
    (sequences,) = c.input("ends", I32, [_sequence_count(c, q)], index=slot, host=True, legal=(1, tokens + 1)).shape
    _window_needs_several_queries(c, tokens, sequences)
    step = _length_step(c, q, sequences)
    c.input("lengths", I32, [sequences], index=slot + 1, host=True, legal=(1, tokens + 1))
    longest, layout = round_up(-(-tokens // sequences), step), ND if c.chip == A2 else NZ
    shape = cache_shape(c, sequences, groups * size, longest)
    keys = c.input("key_cache", q.dtype, shape[1:] if c.call["batchRunStatusEnable"] else shape, layout)
    value_shape = [*keys.shape[:-1], groups * value_size] if c.chip == A2 else keys.shape
    values = c.input("value_cache", q.dtype, value_shape, layout)
    if masked:
        _mask(c, slot - 1, q.dtype, sequences, longest, longest)
    c.input("layer", I32, [1], legal=(0, keys.shape[0]))
    if c.call["batchRunStatusEnable"]:
        c.input("running", I32, [sequences], host=True, legal=(0, 2))
    _score_inputs(c, q.dtype)
    c.output("y", q.dtype, [*leading, heads * value_size])
    if not bypass:
        c.changes(keys, values)
    c.keep(tokens=tokens, head_size=size, length_step=step)


def _sequence_count(c: Rules, q: Operand) -> int | Size:
    tokens = math.prod(q.shape[: q.rank // 2])
    if c.call["calcType"] == DECODER:
        return tokens
    if c.chip == A2:
        return Size(high=tokens, draw=range(1, min(tokens // 3 + 1, 5) + 1))
    return q.shape[0] if q.rank == 4 else Size(high=max(tokens // 16, 1), draw=range(1, 6))


def _length_step(c: Rules, q: Operand, sequences: int) -> int:
    """Returns the number that must divide each sequence's count of queries, in calcType 0 to 2.

    On an Ascend310P the kernels expect every sequence to start on a tile of 16 tokens, and check nothing. ATB pads each
    sequence of a query that has four axes. It pads neither a query that has two, nor new keys and values.
    """
    if c.chip == A2 or sequences == 1:
        return 1
    tokens = math.prod(q.shape[: q.rank // 2])
    step = q.shape[1] if q.rank == 4 else 16
    is_padded = q.rank == 4 and c.call["kvcacheCfg"]
    rule = f"on {c.soc}, each of several sequences must start on a tile of 16 tokens"
    c.kernel_needs(tokens % step == 0 and sequences * step <= tokens and (is_padded or step % 16 == 0), rule)
    return step


def _window_needs_several_queries(c: Rules, tokens: int, sequences: int) -> None:
    # With one query to each sequence, the kernel takes the call for a decoder's and refuses the mask.
    if c.chip == A2 and c.call["maskType"] == WINDOW and c.call["calcType"] != DECODER:
        c.kernel_needs(tokens > sequences, "a sliding window's mask needs a sequence of several queries", "RT_FAIL")


def state_prefix_encoder(c: Rules) -> None:
    """States the tensors of calcType 4, which reads keys and values from a paged cache."""
    heads, groups = c.call["heads"], c.call["groups"]
    q = c.input("q", HALVES, _by_token(c.next_rank(2, 3), ANY, heads, Size(high=128, multiple=16)))
    size, block = math.prod(q.shape[1:]) // heads, Size(high=128 * 128 * heads // math.prod(q.shape[1:]))
    keys = c.input("key_cache", q.dtype, OneOf([ANY, block, groups, size], [ANY, block, groups * size]))
    c.input("value_cache", q.dtype, [*keys.shape[:-1], ANY])
    sequences = c.input("block_tables", I32, [ANY, ANY], legal=(0, keys.shape[0])).shape[0]
    if c.call["maskType"] != CAUSAL:
        _mask(c, 4, q.dtype, sequences, 1, 1)
    for name in ("lengths", "key_lengths"):
        c.input(name, I32, [sequences], host=True, legal=(1, 2))
    _score_inputs(c, q.dtype)
    c.output("y", q.dtype, q.shape)


def state_heads_first(c: Rules) -> None:
    """States the tensors of inputLayout 1, in which the axis of heads comes before that of tokens."""
    groups, encoder = c.call["groups"], c.call["calcType"] == PA_ENCODER
    q = c.input("q", BF16 if encoder and c.chip == A2 else HALVES, [ANY, c.call["heads"], ANY, Size(high=256)])
    sequences, _, rows, size = q.shape
    if encoder:
        c.input("v", q.dtype, c.input("k", q.dtype, [sequences, groups, ANY, size]).shape)
    else:
        shape: Pattern = [ANY, sequences * groups, size // 16, ANY, 16]
        shape = [ANY, sequences, groups, ANY, size] if c.chip == A2 else shape
        keys = c.input("key_cache", q.dtype, shape, ND if c.chip == A2 else NZ)
        c.input("value_cache", q.dtype, keys.shape, keys.format)
    _mask(c, 3, q.dtype, sequences, 1, 1)
    for name in ["lengths"] if encoder else ["ends", "lengths"]:
        c.input(name, I32, OneOf([sequences], *[[2, sequences]] * encoder), host=True, legal=(1, rows + 1))
    if not encoder:
        c.input("layer", I32, [1], legal=(0, 1))
    if not encoder and c.call["batchRunStatusEnable"]:
        c.input("running", I32, [sequences], host=True, legal=(0, 2))
    c.output("y", q.dtype, q.shape)


def _parts(drawing: Drawing, total: int, count: int) -> list[int]:
    """Splits `total` into `count` random positive parts."""
    return [end - start for start, end in pairwise([0, *sorted(drawing.sample(range(1, total), count - 1)), total])]


def _head_size(c: Rules) -> Size:
    limit = 1024 if c.chip in (A2, A5) and not _is_restricted(c) else 256
    limit = 128 if c.call["maskType"] in WITH_SLOPES else limit
    return Size(high=limit, multiple=1 if c.chip in (A2, A5) else 16, draw=_HEAD_SIZES)


def _value_size(c: Rules, key_size: int) -> int | Size:
    if c.chip == A5:
        return Size(one_of=(key_size, 128)) if key_size == 192 else key_size
    if c.chip != A2 or _is_restricted(c):
        return key_size
    limit = _head_size(c).high
    return Size(high=limit, draw=[key_size] if c.call["windowSize"] else [key_size, key_size, key_size, 32])


def _is_restricted(c: Rules) -> bool:
    """Returns whether keys and values must have the same head size, of at most 256."""
    return bool(c.call["scaleType"] or (c.call["quantType"] and not c.call["mlaVHeadSize"]))


def _by_token(rank: int, tokens: int | Size, heads: int, head: int | Size) -> Pattern:
    """[tokens, heads, head size], or the same with its last two axes joined."""
    if rank == 3:
        return [tokens, heads, head]
    if isinstance(head, int):
        return [tokens, heads * head]
    high = head.high and heads * head.high
    return [tokens, Size(high=high, multiple=heads * head.multiple, draw=[heads * size for size in head.draw])]


def _mask(c: Rules, slot: int, dtype: str, sequences: int, longest: int, most_keys: int, snug: bool = False) -> None:
    """States the mask, if the mode has one. With `snug`, a generated mask is no larger than it must be."""
    kind, heads = c.call["maskType"], c.call["heads"]
    if kind == NO_MASK:
        return
    layouts = [ND] if c.chip in (A2, A5) else [ND, NZ]
    # An NZ mask may also be declared by its logical shape.
    tiled = NZ in layouts and c.choose([True, False], lambda inputs: is_tiled(inputs[slot]), draw=[True])
    dtypes = [I32 if c.call["kernelType"] == FAST_EXPONENT else dtype]
    if c.chip == A5 and kind != ALIBI:
        dtypes = [I8, U8, BOOL]
    shapes: Sequence[Pattern]
    if kind in WITH_SLOPES:
        rule = "a compressed float16 ALiBi mask needs kernelType 1"
        c.require(c.chip != A2 or dtype != F16 or c.call["kernelType"], rule, "INVALID_PARAM")
        shapes = [[Axes(3, 3), 16]] if tiled else [[256, 256], *[[heads, ANY, 128]] * (kind != ALIBI_LEFT)]
    elif kind in (COMPRESSED, WINDOW_COMPRESSED):
        sides = [512] if kind == WINDOW_COMPRESSED else {A5: [2048], P310: [128, 2048]}.get(c.chip, [128])
        shapes = [[1, side // 16, side, 16] if tiled else [side, side] for side in sides]
    else:
        shapes = _full_masks(c, tiled, sequences, longest, most_keys, snug)
    mask = c.input("mask", dtypes, OneOf(*shapes), NZ if tiled else layouts)
    if kind == COMPRESSED and plane_size(mask) == (2048, 2048):
        c.since("9.1", on=P310)
    c.keep(implied_triangle=_implies_triangle(c, mask))


def _full_masks(c: Rules, tiled: bool, sequences: int, longest: int, most_keys: int, snug: bool) -> list[Pattern]:
    kind, heads, decoder = c.call["maskType"], c.call["heads"], c.call["calcType"] == DECODER
    side = max(longest, most_keys)
    drawn = [side if snug and not tiled else round_up(side if snug else 2 * side, 16)]
    leads: list[list[int]] = {ALIBI: [[sequences, heads], [heads]], WINDOW: [[]]}.get(kind, [[], [sequences]])
    if tiled:
        rows, strips = Size(side, multiple=16, draw=drawn), Size(-(-side // 16), draw=[drawn[0] // 16])
        return [[math.prod(lead), strips, 16 if decoder else rows, 16] for lead in leads]
    rows = Size(draw=[1]) if decoder else Size(longest, draw=drawn)
    triangle: list[Pattern] = [[128, 128]] * (c.chip == A2 and kind == NORMAL and c.call["isTriuMask"])
    whole: list[Pattern] = [[*lead, rows, Size(most_keys, draw=drawn)] for lead in leads]
    return whole + triangle


def _implies_triangle(c: Rules, mask: Operand) -> bool:
    """Whether the mask is a sample of the causal triangle, which the kernel extends to any length."""
    if c.chip == A2:
        return c.call["maskType"] in (NORMAL, COMPRESSED) and c.call["isTriuMask"] and plane_size(mask) == (128, 128)
    return c.call["maskType"] == COMPRESSED


def _score_inputs(c: Rules, dtype: str) -> None:
    """States the inputs that adjust the scores: ALiBi slopes, quantisation scales and logN factors."""
    heads = c.call["heads"]
    if c.call["maskType"] in WITH_SLOPES:
        c.input("slopes", [F32, *[F16] * (dtype == F16)], [heads])
    if c.call["quantType"]:
        for product in ("qk", "pv"):
            c.input(f"{product}_descale", F32, [heads])
            c.input(f"{product}_offset", I32, [Axes()], optional=True)
    if c.call["quantType"] == OFFLINE:
        c.input("p_scale", F32, [heads])
    if c.call["scaleType"]:
        c.input("log_n", F32 if c.chip == A2 else F16, [ANY])
