"""The layouts, lengths and masks that torch_npu's attention operators have in common.

A layout names a tensor's axes in order: B is the batch, S the tokens of one sequence, N the heads, D the head size, H
the hidden size (N times D), and T the tokens of all sequences packed end to end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.recorders.references.maths import attention
from goldenstore.recorders.references.torch_npu.constraints import refuse_unless, require, require_dtype, require_rank

UNLIMITED = 2**31 - 1
_COMPRESSED_MASK = 2048


def to_bnsd(x: Tensor, layout: str, heads: int) -> Tensor:
    """`x` as (batch, heads, tokens, head size). A packed layout, which has T for S, is one long batch."""
    require_rank(len(layout), len(layout), **{f"a tensor of layout {layout}": x})
    if "H" in layout:
        require(heads > 0 and x.shape[-1] % heads == 0, f"{heads} heads do not divide the hidden size {x.shape[-1]}")
        x, layout = x.unflatten(-1, (heads, x.shape[-1] // heads)), layout.replace("H", "ND")
    if "T" in layout:
        x, layout = x.unsqueeze(0), "B" + layout.replace("T", "S")
    return x.permute([layout.index(axis) for axis in "BNSD"])


def from_bnsd(x: Tensor, layout: str) -> Tensor:
    """Rearranges a tensor of (batch, heads, tokens, head size) into `layout`. It is the inverse of `to_bnsd`."""
    axes = layout.replace("H", "ND") if "T" not in layout else "B" + layout.replace("T", "S")
    x = x.permute(["BNSD".index(axis) for axis in axes])
    return (x.flatten(-2) if "H" in layout else x.squeeze(0) if "T" in layout else x).contiguous()


def require_heads(query: Tensor, key: Tensor, value: Tensor, heads: int) -> None:
    """Checks that the heads of tensors shaped (..., heads, tokens, head size) fit one another."""
    require(query.shape[-3] == heads, f"query has {query.shape[-3]} heads, not {heads}")
    require(key.shape[-3] and heads % key.shape[-3] == 0, "the key heads must divide the query heads")
    require(key.shape[:-1] == value.shape[:-1], "key and value may differ only in their head size")
    require(query.shape[-1] == key.shape[-1], "query and key must have the same head size")


def batch_lengths(name: str, lengths: Sequence[int] | None, batch: int, longest: int) -> list[int]:
    """Returns the length of each sequence of a padded batch.

    A single length applies to every sequence. Without any, every sequence has the length `longest`.
    """
    given = list(lengths or [longest])
    given = given * batch if len(given) == 1 else given[:batch]
    require(len(given) == batch, f"{name} must have one length, or one for each sequence")
    require(all(0 <= length <= longest for length in given), f"{name} must lie in [0, {longest}]")
    return given


def require_batch(name: str, x: Tensor | None, batch: int, heads: int) -> None:
    """Checks the leading dimensions of a mask or bias that `corner` will cut."""
    if x is not None:
        require_rank(4, 4, **{name: x})
        require(len(x) in (1, batch), f"{name} must have one batch, or one for each of the {batch} sequences")
        require(x.shape[1] in (1, heads), f"{name} must have one head or {heads}")


def corner(x: Tensor, sequence: int, queries: int, keys: int) -> Tensor:
    """One sequence's part of a mask or bias of shape (batch or 1, heads or 1, queries or 1, keys), maybe padded."""
    require(x.shape[-1] >= keys and (x.shape[-2] >= queries or x.shape[-2] == 1), "a mask or bias is too small")
    return x[sequence if len(x) > 1 else 0, :, :queries, :keys]


@dataclass
class Masking:
    """An attention mask, in which true hides a key, and the `sparse_mode` that says how to read it.

    Mode 0 is the mask within a band of `before` and `after` tokens around the diagonal, and mode 1 is the mask alone.
    Modes 2 and 3 are causal, aligned at the first and the last token. Mode 4 is the band, aligned at the last token.
    """

    mask: Tensor | None
    sparse_mode: int = 0
    before: int = UNLIMITED
    after: int = UNLIMITED
    is_matrix: bool = field(default=False, init=False)
    """Whether the mask came with two dimensions. `mask` always has four."""

    def __post_init__(self) -> None:
        refuse_unless("sparse_mode", self.sparse_mode, range(5))
        if self.mask is None:
            return
        require_dtype([torch.bool, torch.int8, torch.uint8], atten_mask=self.mask)
        require_rank(2, 4, atten_mask=self.mask)
        if self.sparse_mode in (0, 4):
            require(self.before + self.after >= 0, "the band of tokens before and after the diagonal must not be empty")
        mask, self.is_matrix = self.mask.bool(), self.mask.dim() == 2
        self.mask = mask[None, None] if mask.dim() == 2 else mask[:, None] if mask.dim() == 3 else mask
        if self.sparse_mode >= 2:
            # The kernel cuts its tiles out of one fixed triangle, whatever the lengths.
            triangle = torch.ones(1, 1, _COMPRESSED_MASK, _COMPRESSED_MASK, dtype=torch.bool).triu_(1)
            require(
                torch.equal(self.mask, triangle),
                f"sparse_mode {self.sparse_mode} takes the 2048 x 2048 mask that is true above its diagonal",
            )

    def for_decoding(self, batch: int) -> "Masking":
        """Returns this mask as a decoding step reads it: in full, with a row for each sequence if it is a matrix."""
        if self.mask is None or self.mask.shape[:2] != (1, 1):
            return Masking(self.mask)
        require(self.mask.shape[2] in (1, batch), f"atten_mask must have a row for each of the {batch} sequences")
        return Masking(self.mask.transpose(0, 2))

    def hidden(self, sequence: int, queries: int, keys: int) -> Tensor | None:
        """Returns which keys each query of one sequence may not see, or None if there is no mask."""
        if self.mask is None:
            return None
        if self.sparse_mode in (2, 3):
            return attention.causal(queries, keys, align_end=self.sparse_mode == 3)
        band = attention.outside_band(queries, keys, self.before, self.after, align_end=self.sparse_mode == 4)
        if self.sparse_mode == 4:
            return band
        hidden = corner(self.mask, sequence, queries, keys)
        if self.sparse_mode == 0 and (band & ~hidden).any():
            # The kernel skips whole tiles outside the band, so the result would depend on the size of a tile.
            raise Unsupported("the result is undefined when the mask shows keys outside the band of tokens")
        return hidden
