"""Expectations for outputs that depend on random draws."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from goldenstore.execution.tensors import store
from goldenstore.model.case import Blob
from goldenstore.model.expectation import CoinFlip, Distribution, Draws, Rule
from goldenstore.recorders.calibration.choices import Law, Lottery
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.estimate import sample
from goldenstore.recorders.calibration.operators.random_operators import Dice
from goldenstore.recorders.calibration.rules.envelope import enclose
from goldenstore.recorders.calibration.tracing.tracer import Rolling, Trace
from goldenstore.verdict.calibrated.rows import tolerances
from goldenstore.verdict.floats import widen

_SAMPLE = 1 << 16
_HALVINGS = 14
_ALMOST_ONE = 1 - 2.0**-8
"""Below 1 in every floating dtype."""


class Chance:
    """`fixed` analyses the computation with its one random operator fixed at a number between 0 and 1."""

    def __init__(
        self,
        computation: Computation,
        plain: Sequence[Tensor],
        traces: Sequence[Trace],
        fixed: Callable[[float], Trace],
    ) -> None:
        self._computation, self._plain, self._traces, self._fixed = computation, plain, traces, fixed
        self._first = traces[0]
        self._done: list[list[Tensor]] = []

    def expectation(self, place: int, blobs: list[Blob]) -> tuple[Tensor, Rule] | None:
        """None for an output that turns out not to vary."""
        found = self._draws(place, blobs) or self._coin_flips(place, blobs)
        return found or self._distribution(place, blobs)

    def _draws(self, place: int, blobs: list[Blob]) -> tuple[Tensor, Rule] | None:
        probabilities: list[Tensor] = []
        outcomes: list[Tensor] = []
        for trace in self._traces:
            found, rows = trace.choices.behind(trace.estimates[place].origin)
            lotteries = [x for x in found if isinstance(x, Lottery)]
            if not found or len(lotteries) < len(found) or (rows < 0).any():
                return None
            width = max(x.probabilities.shape[1] for x in lotteries)
            tables = [_padded(x, width) for x in lotteries]
            # An outcome that only another way of breaking ties can give is possible, and no more is known of it.
            probabilities.append(torch.cat([table[0] for table in tables]) * (1e-6 if probabilities else 1.0))
            outcomes.append(torch.cat([table[1] for table in tables]))
        found, rows = self._first.choices.behind(self._first.estimates[place].origin)
        if not lotteries[0].replacement and rows.numel() > len(probabilities[0]) * width:
            return None
        table, labels = torch.cat(probabilities, 1), torch.cat(outcomes, 1)
        table = torch.where(table > 0, table.clamp_min(1e-30), 0.0).float()
        numbered = len(outcomes) == 1 and all(x.outcomes is None for x in lotteries)
        stored_labels = None if numbered else store(labels, blobs)
        rule = Draws(store(rows.int(), blobs), store(table, blobs), stored_labels, lotteries[0].replacement)
        return self._plain[place], rule

    @cached_property
    def _sides(self) -> tuple[Trace, Trace]:
        return self._fixed(0.0), self._fixed(_ALMOST_ONE)

    def _coin_flips(self, place: int, blobs: list[Blob]) -> tuple[Tensor, Rule] | None:
        own, dice = self._plain[place], self._first.dice
        if not dice.can_be_fixed or dice.rolls[0][1].numel() != own.numel() or own.is_complex():
            return None
        heads, tails = (enclose(side.estimates[place], own.dtype) for side in self._sides)
        if not heads.expected.shape == tails.expected.shape == own.shape:
            return None
        permitted = torch.zeros(own.shape, dtype=torch.float64)
        for side in (heads, tails):
            permitted = permitted if side.permitted is None else permitted.maximum(tolerances(side.permitted))

        def is_near(output: Tensor, side: Tensor) -> Tensor:
            return ~((widen(output) - widen(side)).abs() > permitted)

        # Two values are all that an element can have only if it depends on one coin alone.
        runs = [own, *(run[place] for run in self._runs(min(16, 256 // own.numel() + 1)))]
        if not all((is_near(run, heads.expected) | is_near(run, tails.expected)).all() for run in runs):
            return None
        chance = dice.chance
        if chance is None:
            low = torch.zeros(own.shape, dtype=torch.float64)
            for halving in range(1, _HALVINGS + 1):
                middle = low + 2.0**-halving
                low = torch.where(is_near(self._run(Dice(fixed=middle))[place], heads.expected), middle, low)
            chance = low + 2.0 ** -(_HALVINGS + 1)
        elif chance.dim() and dice.rolls[0][1] != own.shape:
            return None
        chance = chance.expand(own.shape) if chance.dim() else chance
        parts = (tails.expected, permitted if own.element_size() > 2 else permitted.float(), chance)
        return heads.expected, CoinFlip(*(store(part, blobs) for part in parts))

    def _distribution(self, place: int, blobs: list[Blob]) -> tuple[Tensor, Rule] | None:
        own = self._plain[place]
        count = max(2, min(64, math.ceil(_SAMPLE / own.numel())))
        found, rows = self._first.choices.behind(self._first.estimates[place].origin)
        independent = min(own.numel(), sum(shape.numel() for _, shape in self._first.dice.rolls))
        if len(found) == 1 and isinstance(law := found[0], Law) and (rows >= 0).all():
            runs = torch.stack([widen(run[place]).real for run in self._runs(count)])
            whole = law.permutation and independent == self._first.dice.rolls[0][1].numel() == own.numel()
            pooled = store(sample(runs, _SAMPLE), blobs)
            return own, Distribution(pooled, None, None, independent, law.low, law.high, whole)
        learning = 16 if own.numel() < 1 << 18 else 8
        outputs = [run[place] for run in self._runs(learning + count)]
        runs = torch.stack([widen(output).real for output in outputs if output.shape == own.shape] or [widen(own).real])
        if (runs == widen(own).real).all():
            return None
        centre, spread = runs[:learning].mean(0), runs[:learning].std(0, correction=0)
        spread = spread + 0.05 * runs.nan_to_num(0.0, 0.0, 0.0).std(0, correction=0).mean() + 1e-30
        scores = (runs[-count:] - centre) / spread
        # Elements that share a draw, or mix several, are fewer pieces of evidence than there are of them.
        if scores[0].numel() > 1:
            halves = (scores < scores.nanmedian()).double().flatten(1).mean(1)
            independent = min(independent, int(0.125 / max(float(halves.var(correction=0)), 1e-9)) + 1, 1024)
        steady = (runs == runs[0]).all(0)
        pooled = store(sample(scores[:, ~steady].nan_to_num(0.0), _SAMPLE) if not steady.all() else scores, blobs)
        rule = Distribution(pooled, store(centre, blobs), store(spread, blobs), independent)
        rule.unspecified = store(steady, blobs) if steady.any() else None
        return own, rule

    def _runs(self, count: int) -> list[list[Tensor]]:
        self._done += [self._run(Dice(seed + 1)) for seed in range(len(self._done), count)]
        return self._done[:count]

    def _run(self, dice: Dice) -> list[Tensor]:
        inputs = self._computation.inputs()
        with Rolling(dice):
            return [output.detach() for output in self._computation(inputs)]


def _padded(lottery: Lottery, width: int) -> tuple[Tensor, Tensor]:
    table = lottery.probabilities
    outcomes = torch.arange(table.shape[1]).expand(table.shape) if lottery.outcomes is None else lottery.outcomes
    padding = (0, width - table.shape[1])
    return torch.nn.functional.pad(table, padding), torch.nn.functional.pad(outcomes, padding)
