"""Helpers for groups of consecutive rows: the tokens of each expert, or of each sequence in a packed batch."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references.torch_npu.constraints import require


def group_sizes(name: str, groups: Tensor | Sequence[int], rows: int, *, cumulative: bool) -> list[int]:
    """Returns the size of each group, from counts or, with `cumulative`, from running totals.

    The groups may cover fewer than `rows` rows. `name` is the argument's name in error messages.
    """
    numbers = groups.tolist() if isinstance(groups, Tensor) else list(groups)
    sizes = [end - start for start, end in pairwise([0, *numbers])] if cumulative else numbers
    require(min(sizes, default=0) >= 0, f"{name} must not give a group a negative size")
    require(sum(sizes) <= rows, f"{name} covers {sum(sizes)} rows, but there are {rows}")
    return sizes


def row_groups(sizes: Sequence[int]) -> Tensor:
    """The group of each row."""
    return torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes, dtype=torch.int64))


def split_rows(x: Tensor, sizes: Sequence[int]) -> tuple[Tensor, ...]:
    return x[: sum(sizes)].split(list(sizes))


def pad_rows(written: Tensor, rows: int) -> Tensor:
    """Extends `written` to `rows` rows. The kernel does not write the added rows, so they are not compared."""
    if len(written) == rows:
        return written
    # torch 2.1 cannot concatenate float8 tensors.
    padded = unspecified(written.new_zeros(rows, *written.shape[1:]))
    padded[: len(written)] = written
    return padded
