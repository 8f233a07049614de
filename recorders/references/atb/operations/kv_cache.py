"""The operations that write to key and value caches: ReshapeAndCache, KvCache and BlockCopy."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.operations._sequence_cache import appended, cache_shape
from goldenstore.recorders.references.atb.rules.row import A2, A5, CHIPS, F16, HALVES, I8, I32, ND, NZ, P310
from goldenstore.recorders.references.atb.rules.shapes import ANY, OneOf, Size
from goldenstore.recorders.references.maths import paged_cache

KEY_AND_VALUE, KEY_ONLY, TILED = 0, 1, 2

_FEW = Size(draw=(1, 2, 3, 5, 8))


class ReshapeAndCache(Operation):
    chips = CHIPS
    repairs = ("dtype", "format", "shape")

    def rules(self, c: Rules) -> None:
        compression = c.integer("compressType", 0, [0, 1, 2] if c.chip == A2 else [0], draw=[0])
        layouts = {A2: [KEY_AND_VALUE, KEY_ONLY, TILED], A5: [KEY_AND_VALUE, KEY_ONLY]}.get(c.chip, [KEY_AND_VALUE])
        layout = c.integer("kvCacheCfg", 0, [KEY_AND_VALUE] if compression else layouts)
        if layout == KEY_ONLY:
            c.since("9.1", on=A5)
        always_tiled = c.chip not in (A2, A5)
        tiled = always_tiled or layout == TILED

        head = Size(multiple=32 if compression else 1, draw=(32, 64, 96, 128) if tiled else (1, 7, 16, 33, 64, 128))
        key = c.input("key", HALVES if compression == 2 else [*HALVES, I8], [ANY, _FEW, head], bounds=(-100, 100))
        tokens = [key]
        if layout != KEY_ONLY:
            shape: Sequence[int | Size] = [*key.shape[:2], key.shape[2] if compression or always_tiled else head]
            tokens.append(c.input("value", HALVES if layout == TILED else key.dtype, shape, bounds=(-100, 100)))

        block_size: int | Size = Size(multiple=16 if tiled else 1, draw=(1, 7, 16, 32, 128))
        blocks: int | Size = _FEW
        caches = []
        for token in tokens:
            hidden = token.shape[1] * token.shape[2]
            tile = 32 if layout == TILED and token.dtype == I8 else 16
            c.require(not tiled or hidden % tile == 0, f"a token of {token.name} must fill whole tiles of {tile}")
            heads = 1 if compression else token.shape[1]
            block = [hidden // tile, block_size, tile] if tiled else [block_size, heads, token.shape[2]]
            cache = c.input(f"{token.name}_cache", token.dtype, [blocks, *block], NZ if tiled else ND, bounds=(-9, 9))
            blocks, block_size = cache.shape[0], cache.shape[2 if tiled else 1]
            caches.append(cache)
        capacity = caches[0].shape[0] * caches[0].shape[2 if tiled else 1]
        c.input("slots", I32, [ANY if compression else key.shape[0]], legal=(-1, capacity))
        for name in ["windows", "lengths", "window_starts"][: compression + 1 if compression else 0]:
            c.input(name, I32, [ANY])
        for cache in caches:
            c.output(f"new_{cache.name}", cache.dtype, cache.shape, cache.format, inplace=cache)
        c.keep(capacity=capacity, padded=c.chip == A2)

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        count = call.inputs["slots"].numel
        # Tokens with no slot stand for the padding of a batch.
        kept = min(call["capacity"], count - count // 8 * call["padded"])
        slots = np.concatenate([data.rng.choice(call["capacity"], kept, replace=False), np.full(count - kept, -1)])
        return {"slots": data.rng.permutation(slots)}

    def reference(self, call: AcceptedCall, slots: Tensor, **tensors: Tensor) -> list[Tensor]:
        if call["compressType"]:
            raise Unsupported("the reference of ReshapeAndCache does not model compressType")
        caches = []
        for name in ("key", "value")[: len(call.outputs)]:
            caches.append(cache := tensors[f"{name}_cache"].clone())
            tiled = call.inputs[f"{name}_cache"].format == NZ
            paged_cache.scatter_(paged_cache.from_nz(cache) if tiled else cache, slots, tensors[name])
        return caches


class KvCache(Operation):
    # ATB's checks also let through NZ tensors and the Ascend310P. But it always asks for the kernel that takes ND
    # tensors, which only the Ascend910B has.
    chips = (A2,)
    repairs = ("dtype", "format", "shape")

    def rules(self, c: Rules) -> None:
        dtype = c.choose([F16, I8], lambda inputs: inputs[2].dtype)
        block = 32 if dtype == I8 else 16
        shape = OneOf([ANY, Size(multiple=block)], [_FEW, _FEW, _FEW, Size(draw=(32, 64))])
        new = c.input("new", dtype, shape, bounds=(-100, 100))
        tokens, hidden = math.prod(new.shape[: new.rank // 2]), math.prod(new.shape[new.rank // 2 :])
        c.require(hidden % block == 0, f"a token must be a multiple of {block} values")
        (sequences,) = c.input("ends", I32, [Size(high=tokens, draw=_FEW.draw)], index=3, bounds=(1, tokens + 1)).shape
        c.input("lengths", I32, [sequences], index=4, legal=(1, tokens + 1))
        past_shape = cache_shape(c, sequences, hidden, -(-tokens // sequences))
        past = c.input("past", new.dtype, past_shape, index=2, bounds=(-100, 100))
        c.input("layer", I32, [1], legal=(0, past.shape[0]))
        c.changes(past)
        c.keep(tokens=tokens)

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        _, sequences, room, _ = call.inputs["past"].shape
        lengths = np.array(data.lengths(call["tokens"], sequences, high=room))
        return {"lengths": lengths, "ends": data.rng.integers(lengths, room, endpoint=True)}

    def reference(
        self, call: AcceptedCall, new: Tensor, layer: Tensor, past: Tensor, ends: Tensor, lengths: Tensor
    ) -> Tensor:
        return appended(past, new, int(layer), ends, lengths)


class BlockCopy(Operation):
    chips = (A2, P310)
    repairs = ("dtype", "format", "shape")

    def rules(self, c: Rules) -> None:
        tiled = c.choose([False, c.chip == P310], lambda inputs: inputs[0].format == NZ)
        block: Sequence[int | Size] = [ANY, Size(multiple=16), 16] if tiled else [ANY, ANY, ANY]
        blocks = Size(2, draw=(2, 3, 8, 17, 40))
        dtypes = [*HALVES, I8] if c.chip == A2 else [F16]
        keys = c.input("key_cache", dtypes, [blocks, *block], NZ if tiled else ND, bounds=(-100, 100))
        c.require(c.chip == A2 or math.prod(keys.shape[1:]) % 16 == 0, "a block must be a multiple of 16 values")
        values = c.input("value_cache", keys.dtype, keys.shape, keys.format, bounds=(-100, 100))
        count = keys.shape[0]
        (sources,) = c.input("sources", I32, [Size(high=count // 2, draw=_FEW.draw)], legal=(0, count)).shape
        (targets,) = c.input("targets", I32, [Size(sources, count - sources)], legal=(0, count)).shape
        c.input("ends", I32, [sources], legal=(1, targets + 1))
        c.changes(keys, values)

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        sources, targets = call.inputs["sources"].numel, call.inputs["targets"].numel
        blocks = data.rng.choice(call.inputs["key_cache"].shape[0], sources + targets, replace=False)
        ends = np.cumsum(data.lengths(targets, sources))
        return {"sources": blocks[:sources], "targets": blocks[sources:], "ends": ends}

    def reference(
        self, call: AcceptedCall, key_cache: Tensor, value_cache: Tensor, sources: Tensor, targets: Tensor, ends: Tensor
    ) -> list[Tensor]:
        origins = torch.arange(len(key_cache))
        origins[targets.long()] = sources.long()[
            torch.searchsorted(ends.long(), torch.arange(len(targets)), right=True)
        ]
        return [key_cache[origins], value_cache[origins]]
