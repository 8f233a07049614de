"""Runs of consecutive rows: the tokens of each expert, or of each sequence in a packed batch."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references.torch_npu.constraints import require


def group_sizes(name: str, groups: Tensor | Sequence[int], rows: int, *, cumulative: bool) -> list[int]:
    """The size of each group, from counts or from running totals. They may leave rows over at the end."""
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
    """An output of `rows` rows, of which the kernel writes only the first."""
    if len(written) == rows:
        return written
    return torch.cat((written, unspecified(written.new_zeros(rows - len(written), *written.shape[1:]))))
