"""Turns a program's expectations into plain tensors for `golden export` and `open_bundle`.

A rule may accept many outputs. Someone who compares with the expected tensor by their own means needs one valid answer,
and needs to be told which of its elements another valid answer may differ in.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.execution.tensors import load, torch_dtype
from goldenstore.model.case import Blob, Program
from goldenstore.model.expectation import CoinFlip, Distribution, Draws, Interval, Selection, Value
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.ties import in_order_of_indices
from goldenstore.verdict.floats import agree, widen


def one_answer(program: Program, blobs: Sequence[Blob]) -> list[Tensor]:
    """The expected tensor of each of a program's values, in its output's dtype. Together they are a valid answer."""
    stored = [(value, load(value.expected, blobs).to(torch_dtype(value.dtype))) for value in program.values()]
    context = Context(blobs, outputs=stored)
    return [in_order_of_indices(tensor, value, context) for value, tensor in stored]


def unspecified(value: Value, blobs: Sequence[Blob]) -> Tensor | None:
    """A boolean mask of the elements that have no single right value, up to rounding. None if there are none."""
    rule, mask = value.rule, torch.zeros(value.expected.shape, dtype=torch.bool)
    match rule:
        case Distribution() | Draws():
            mask = ~mask
        case CoinFlip():
            mask = ~agree(widen(load(value.expected, blobs)), widen(load(rule.other, blobs)))
        case Interval():
            mask = ~agree(widen(load(rule.low, blobs)), widen(load(rule.high, blobs)))
        case Selection():
            mask = _tied(value, rule, blobs)
    if rule.unspecified is not None:
        mask = mask | load(rule.unspecified, blobs).bool()
    if rule.any_order is not None:
        mask = torch.ones_like(mask)
    return mask if mask.any() else None


def _tied(value: Value, rule: Selection, blobs: Sequence[Blob]) -> Tensor:
    """The indices that could be others. A row with a tie may also hold indices whose own keys have none."""
    rows = load(rule.rows, blobs).long()
    if rule.windows is not None or not rule.ordered:
        return rows >= 0
    keys, order = load(rule.keys, blobs).double().sort(1)
    slack = torch.zeros_like(keys) if rule.slack is None else load(rule.slack, blobs).double().gather(1, order)
    links = agree(keys[:, 1:], keys[:, :-1]) | (keys.diff(dim=1) <= slack[:, 1:] + slack[:, :-1])
    links = torch.nn.functional.pad(links, (1, 1))
    has_tie = torch.zeros(keys.shape, dtype=torch.bool).scatter(1, order, links[:, 1:] | links[:, :-1])
    indices = load(value.expected, blobs).long().clamp(0, keys.shape[1] - 1)
    return (rows >= 0) & has_tie[rows.clamp_min(0), indices]
