"""The scales and offsets with which the inference attention operators read int8 and int4 keys and values."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.recorders.references.maths import quantisation
from goldenstore.recorders.references.torch_npu.caches import read_blocks
from goldenstore.recorders.references.torch_npu.constraints import require, require_dtype, require_like


class Granularity(IntEnum):
    """What has a scale of its own. The numbers are those of the operators' `antiquant_mode` and `quant_mode`."""

    CHANNEL = 0
    """Each channel of each head or, if there is only one scale, the whole tensor."""
    TOKEN = 1
    HEAD = 2
    TOKEN_AND_HEAD = 3
    SLOT = 4
    """Each token again, but the scales are paged as the cache is."""
    SLOT_AND_HEAD = 5


class KeyExtent(NamedTuple):
    """The sizes of a call's keys. `tokens` is the most that a sequence has room for, and `pages` is None if unpaged."""

    batch: int
    heads: int
    tokens: int
    head_size: int
    pages: tuple[int, int] | None
    """The number of blocks in the cache, and the size of each."""


class CacheScale(NamedTuple):
    """How the keys or the values are restored: `(x + offset) * scale`."""

    scale: Tensor
    offset: Tensor | None
    granularity: Granularity

    def check(self, keys: KeyExtent, query_dtype: torch.dtype) -> None:
        """Checks the shape and dtype of the scale and the offset."""
        is_wide = self.granularity not in (Granularity.CHANNEL, Granularity.HEAD)
        require_dtype([torch.float32 if is_wide else query_dtype], **{"the scale of a cache": self.scale})
        require_like(self.scale, **{"the offset of a cache": self.offset})
        shape, heads, size = tuple(self.scale.shape), keys.heads, keys.head_size
        match self.granularity:
            case Granularity.CHANNEL:
                shapes = [(heads, 1, size), (heads, size), (heads * size,)]
                shapes += [(1, *one) for one in shapes] + [(1, 1, heads, size), (1,), ()]
            case Granularity.HEAD:
                shapes = [(heads,)]
            case Granularity.TOKEN | Granularity.TOKEN_AND_HEAD:
                tokens = max(keys.tokens, *shape[-1:], 0)  # There may be more scales than tokens.
                by_token = [(keys.batch, tokens), (1, keys.batch, tokens)]
                shapes = by_token if self.granularity == Granularity.TOKEN else [(keys.batch, heads, tokens)]
            case Granularity.SLOT | Granularity.SLOT_AND_HEAD:
                require(keys.pages, "paged scales need a paged cache")
                blocks, slots = keys.pages or (0, 0)
                shapes = [(blocks, slots) if self.granularity == Granularity.SLOT else (blocks, heads, slots)]
        require(shape in shapes, f"the scale of a cache must have a shape such as {list(shapes[0])}, not {list(shape)}")

    def restored(self, x: Tensor, sequence: int, table: Tensor | None) -> Tensor:
        """Dequantises one sequence of shape (heads, tokens, head size). `table` is the call's block table."""
        offset = None if self.offset is None else self._aligned(self.offset, x, sequence, table)
        return quantisation.dequantise(x, self._aligned(self.scale, x, sequence, table), offset)

    def _aligned(self, numbers: Tensor, x: Tensor, sequence: int, table: Tensor | None) -> Tensor:
        """Returns the scales or offsets of the sequence `x`, in a shape that broadcasts to it."""
        heads, tokens, head_size = x.shape
        match self.granularity:
            case Granularity.CHANNEL:
                return numbers.reshape((1, 1, 1) if numbers.numel() == 1 else (heads, 1, head_size))
            case Granularity.HEAD:
                return numbers[:, None, None]
            case Granularity.TOKEN:
                return numbers.flatten(0, -2)[sequence, :tokens, None]
            case Granularity.TOKEN_AND_HEAD:
                return numbers[sequence, :, :tokens, None]
            case Granularity.SLOT | Granularity.SLOT_AND_HEAD:
                assert table is not None
                by_slot = numbers.unsqueeze(2) if self.granularity == Granularity.SLOT else numbers.transpose(1, 2)
                return read_blocks(by_slot, table[sequence], tokens).T.unsqueeze(-1)


class CacheScales(NamedTuple):
    """The scales of the keys and of the values. With `is_joint`, they came in one tensor."""

    key: CacheScale
    value: CacheScale
    is_joint: bool


def joint_scales(scale: Tensor | None, offset: Tensor | None, mode: int = 0) -> CacheScales | None:
    """Reads `antiquant_scale` and `antiquant_offset`, whose first dimension holds the key's part, then the value's."""
    if scale is None:
        require(offset is None, "antiquant_offset needs antiquant_scale")
        return None
    require(scale.shape[:1] == (2,), "antiquant_scale must hold the key's scale, then the value's")
    require_like(scale, antiquant_offset=offset)
    key, value = (CacheScale(scale[n], None if offset is None else offset[n], Granularity(mode)) for n in range(2))
    return CacheScales(key, value, is_joint=True)


def separate_scales(
    key: tuple[Tensor | None, Tensor | None, int], value: tuple[Tensor | None, Tensor | None, int]
) -> CacheScales | None:
    """Reads the scale, the offset and the mode that a call gives for its keys, and those for its values."""
    (key_scale, key_offset, key_mode), (value_scale, value_offset, value_mode) = key, value
    require((key_scale is None) == (value_scale is None), "key and value must both have a scale, or neither")
    require((key_offset is None) == (value_offset is None), "key and value must both have an offset, or neither")
    if key_scale is None or value_scale is None:
        require(key_offset is None, "the offset of a cache needs a scale")
        return None
    if key_mode == value_mode:
        require_like(key_scale, **{"the scale of value": value_scale})
    return CacheScales(
        CacheScale(key_scale, key_offset, Granularity(key_mode)),
        CacheScale(value_scale, value_offset, Granularity(value_mode)),
        is_joint=False,
    )
