"""Bundles number an operator's outputs by their position among the leaves, so that order must never change."""

import doctest
from collections import defaultdict, deque

import pytest
import torch

from goldenstore.execution import trees


class Outputs(list):
    pass


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (None, [None]),
        (((), [1, [None]], 2), [1, None, 2]),
        (torch.Size([3, 4]), [3, 4]),
        (torch.tensor([5, 7]).max(dim=0), [7, 1]),
        (defaultdict(int, b=1, a=2), [1, 2]),
        (Outputs([1, 2]), [1, 2]),
        ((deque([1, 2]), slice(3), "text"), [deque([1, 2]), slice(3), "text"]),
    ],
)
def test_leaves_are_numbered_as_in_released_bundles(result, expected):
    assert trees.leaves(result) == expected


def test_the_examples_hold():
    failed, attempted = doctest.testmod(trees)
    assert attempted and not failed
