"""Rules for outputs that depend on random draws.

A device has its own generator, so such an output cannot be compared with the reference's element by element. Three
rules are tried, from the strictest to the loosest: draws from a known table of probabilities, a coin flip between two
known values for each element, and a distribution that is learnt by running the reference with other seeds.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from msgspec.structs import replace
from torch import Tensor

from goldenstore.execution.tensors import store
from goldenstore.model.case import Blob
from goldenstore.model.expectation import CoinFlip, Distribution, Draws, Rule
from goldenstore.recorders.calibration.choices import Law, Lottery
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.estimate import sample
from goldenstore.recorders.calibration.operators.random_operators import Dice
from goldenstore.recorders.calibration.rules.envelope import Envelope, enclose
from goldenstore.recorders.calibration.tracing.tracer import Rolling, Trace
from goldenstore.verdict.calibrated.randomness import above_median, complex_part
from goldenstore.verdict.floats import tolerances, widen

_SAMPLE = 1 << 16
"""About how many values a bundle stores to describe a distribution."""
_HALVINGS = 14
"""The steps of the bisection that finds a coin's probability, where the reference makes it from a uniform number."""
_ALMOST_ONE = 1 - 2.0**-8
"""A number near 1 that no floating dtype rounds up to 1."""


class Chance:
    """Finds the rules for a computation's random outputs.

    Args:
        computation: The case, as a function of its inputs.
        plain: The outputs of one ordinary run.
        traces: The first trace, followed by those that break its ties in other ways.
        fixed: Traces the computation with all the draws of its one random operator fixed at a number from 0 to 1.
    """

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
        """The expected tensor and the rule for one output, or None if it turns out not to vary."""
        found = self._draws(place, blobs) or self._coin_flips(place, blobs)
        return found or self._distribution(place, blobs)

    def _draws(self, place: int, blobs: list[Blob]) -> tuple[Tensor, Rule] | None:
        """The rule for an output whose every element is a copy of a draw by `multinomial`."""
        probabilities: list[Tensor] = []
        outcomes: list[Tensor] = []
        for trace in self._traces:
            found, rows = trace.choices.behind(trace.estimates[place].origin)
            lotteries = [x for x in found if isinstance(x, Lottery)]
            if not found or len(lotteries) < len(found) or (rows < 0).any():
                return None
            width = max(x.probabilities.shape[1] for x in lotteries)
            tables = [_padded(x, width) for x in lotteries]
            chances, labels = (torch.cat(parts) for parts in zip(*tables, strict=True))
            if probabilities:
                # An outcome that only another way of breaking ties can give is possible, and no more is known of it.
                is_new = (chances > 0) & ~_is_among(labels, torch.cat(outcomes, 1), torch.cat(probabilities, 1) > 0)
                chances, labels = (chances * 1e-6)[:, is_new.any(0)], labels[:, is_new.any(0)]
            probabilities.append(chances)
            outcomes.append(labels)
        found, rows = self._first.choices.behind(self._first.estimates[place].origin)
        if not lotteries[0].replacement and rows.numel() > len(probabilities[0]) * width:
            return None
        table, labels = torch.cat(probabilities, 1), torch.cat(outcomes, 1)
        table = torch.where(table > 0, table.clamp_min(1e-30), 0.0).float()
        numbered = table.shape[1] == width and all(x.outcomes is None for x in lotteries)
        stored_labels = None if numbered else store(labels, blobs)
        rule = Draws(store(rows.int(), blobs), store(table, blobs), stored_labels, lotteries[0].replacement)
        return self._plain[place], rule

    @cached_property
    def _sides(self) -> tuple[Trace, Trace]:
        """The traces in which every coin shows heads, and in which every coin shows tails."""
        return self._fixed(0.0), self._fixed(_ALMOST_ONE)

    def _coin_flips(self, place: int, blobs: list[Blob]) -> tuple[Tensor, Rule] | None:
        """The rule for an output, such as dropout's, in which each element has one of two values."""
        own, dice = self._plain[place], self._first.dice
        if not dice.can_be_fixed or dice.rolls[0][1].numel() != own.numel():
            return None
        heads, tails = (enclose(side.estimates[place], own.dtype) for side in self._sides)
        if not heads.expected.shape == tails.expected.shape == own.shape:
            return None
        permitted = torch.zeros(own.shape, dtype=torch.float64)
        for side in (heads, tails):
            permitted = permitted.maximum(_tolerances(side))

        def is_near(output: Tensor, side: Tensor) -> Tensor:
            return ~((widen(output) - widen(side)).abs() > permitted)

        # An element that depends on several coins has more than two values, which some other seeds will show.
        runs = [own, *(run[place] for run in self._runs(min(16, 256 // own.numel() + 1)))]
        if not all((is_near(run, heads.expected) | is_near(run, tails.expected)).all() for run in runs):
            return None
        chance = dice.chance
        if chance is None:  # Search for the uniform number at which each element turns from heads to tails.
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
        """The rule for any other output that varies. A complex one gets a distribution for each of its parts."""
        own = self._plain[place]
        rule = self._part_distribution(place, "real", blobs)
        if not own.is_complex():
            return None if rule is None else (own, rule)
        imaginary = self._part_distribution(place, "imaginary", blobs)
        if rule is None and imaginary is None:
            return None
        if rule is not None and imaginary is not None:
            for part in ("sum", "difference"):
                if (mixed := self._part_distribution(place, part, blobs)) is not None:
                    rule.parts[part] = mixed
        else:
            # The expected tensor is the ordinary run's, which may itself be out by as much as a kernel's.
            permitted = 2 * _tolerances(enclose(self._first.estimates[place], own.dtype))
            steady = Distribution(store(torch.zeros(1), blobs), permitted=store(permitted, blobs))
            rule, imaginary = rule or steady, imaginary or replace(steady, parts={})
        rule.parts["imaginary"] = imaginary
        return own, rule

    def _part_distribution(self, place: int, part: str, blobs: list[Blob]) -> Distribution | None:
        """The distribution of one part (see `complex_part`) of an output, or None if that part never varies."""
        own = complex_part(self._plain[place], part)
        count = max(2, min(64, math.ceil(_SAMPLE / own.numel())))
        independent = min(own.numel(), sum(shape.numel() for _, shape in self._first.dice.rolls))
        if (law := self._law(place)) is not None:
            # The elements are all drawn alike, so those of a few runs together are a sample of each.
            runs = torch.stack([complex_part(run[place], part) for run in self._runs(count)])
            whole = law.permutation and independent == self._first.dice.rolls[0][1].numel() == own.numel()
            low, high = (law.low, law.high) if part in ("real", "imaginary") else (None, None)
            return Distribution(store(sample(runs, _SAMPLE), blobs), None, None, independent, low, high, whole)
        # Some runs give each element's centre and spread. Further ones, standardised by those, are the sample.
        learning = 16 if own.numel() < 1 << 18 else 8
        outputs = [run[place] for run in self._runs(learning + count)]
        runs = torch.stack([complex_part(output, part) for output in outputs if output.shape == own.shape] or [own])
        if (runs == own).all():
            return None
        centre, spread = runs[:learning].mean(0), runs[:learning].std(0, correction=0)
        spread = spread + 0.05 * runs.nan_to_num(0.0, 0.0, 0.0).std(0, correction=0).mean() + 1e-30
        scores = (runs[-count:] - centre) / spread
        # Elements that share a draw, or mix several, are fewer pieces of evidence than there are of them. How many
        # fewer shows in how much the share of them that lies below the median varies from run to run.
        if scores[0].numel() > 1:
            halves = (scores < scores.nanmedian()).double().flatten(1).mean(1)
            independent = min(independent, int(0.125 / max(float(halves.var(correction=0)), 1e-9)) + 1, 1024)
        # An element that never varied here may still do so rarely, so nothing can be required of it.
        steady = (runs == runs[0]).all(0)
        pooled = store(sample(scores[:, ~steady].nan_to_num(0.0), _SAMPLE) if not steady.all() else scores, blobs)
        rule = Distribution(pooled, store(centre, blobs), store(spread, blobs), independent)
        if (upper := above_median(centre) & ~steady).any():
            rule.upper_sample = store(sample(scores[:, upper].nan_to_num(0.0), _SAMPLE // 4), blobs)
        rule.unspecified = store(steady, blobs) if steady.any() else None
        return rule

    def _law(self, place: int) -> Law | None:
        """The one distribution that every element of an output was drawn from, if it is known."""
        estimate, choices, drawn = self._first.estimates[place], self._first.choices, self._first.dice.last
        found, rows = choices.behind(estimate.origin)
        if estimate.value.is_complex() and drawn is not None and len(self._first.dice.rolls) == 1:
            # A complex tensor's origin is not followed, so see whether the output is the drawn tensor itself.
            is_drawn = drawn.is_complex() and torch.equal(widen(drawn).flatten(), estimate.wide.flatten())
            found, rows = choices.made if is_drawn else [], torch.tensor(0)
        return found[0] if len(found) == 1 and isinstance(found[0], Law) and (rows >= 0).all() else None

    def _runs(self, count: int) -> list[list[Tensor]]:
        """The outputs of ordinary runs with other seeds. They are kept, since every output needs them."""
        self._done += [self._run(Dice(seed + 1)) for seed in range(len(self._done), count)]
        return self._done[:count]

    def _run(self, dice: Dice) -> list[Tensor]:
        inputs = self._computation.inputs()
        with Rolling(dice):
            return [output.detach() for output in self._computation(inputs)]


def _tolerances(envelope: Envelope) -> Tensor:
    """Each element's tolerance in float64. The two parts of a complex element have the same one."""
    if envelope.permitted is None:
        return torch.zeros(envelope.expected.shape, dtype=torch.float64)
    return tolerances(envelope.permitted[..., 0] if envelope.expected.is_complex() else envelope.permitted)


def _is_among(labels: Tensor, known: Tensor, possible: Tensor) -> Tensor:
    """Whether each label is one of the `known` ones in its row that are `possible`."""
    ordered = known.double().masked_fill(~possible, torch.inf).sort(1).values
    at = torch.searchsorted(ordered, labels.double().contiguous()).clamp_max(ordered.shape[1] - 1)
    return ordered.gather(1, at) == labels


def _padded(lottery: Lottery, width: int) -> tuple[Tensor, Tensor]:
    """A lottery's probabilities and outcomes, filled up to `width` columns with ones that cannot be drawn."""
    table = lottery.probabilities
    outcomes = torch.arange(table.shape[1]).expand(table.shape) if lottery.outcomes is None else lottery.outcomes
    padding = (0, width - table.shape[1])
    return torch.nn.functional.pad(table, padding), torch.nn.functional.pad(outcomes, padding)
