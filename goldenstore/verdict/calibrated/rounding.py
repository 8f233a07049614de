"""Detects a kernel that truncates, or always rounds one way, where it should round to nearest.

Such errors are below one unit in the last place, so no tolerance can catch them. Their direction does.
"""

import math
from collections.abc import Callable

import numpy as np
import torch

from goldenstore.model.expectation import Budget
from goldenstore.verdict.elements import Array
from goldenstore.verdict.floats import spacing

FEWEST_ELEMENTS = 24

_SAMPLE = 8192
_DIRECTIONS: dict[str, Callable[[Array], Array]] = {
    "toward zero": np.trunc,
    "down": np.floor,
    "up": np.ceil,
    "away from zero": lambda steps: np.copysign(np.ceil(np.abs(steps)), steps),
}
_CHANCE = 1e-7


def directed_rounding(actual: torch.Tensor, expected: torch.Tensor, rule: Budget) -> str | None:
    """The direction in which a flattened output was rounded, or None unless the match is far too good for chance."""
    stride = len(actual) // _SAMPLE | 1
    # Equal values round alike, so each distinct value counts as evidence only once.
    exact, first = np.unique(expected[::stride].double().numpy(), return_index=True)
    given = actual[::stride].double().numpy()[first]
    with np.errstate(all="ignore"):
        step = spacing(exact, actual.dtype)
        exact, given = exact / step, given / step
        telling = np.isfinite(given) & (np.abs(exact - np.rint(exact)) > 1 / 64)
    exact, given = exact[telling], given[telling]
    for direction, rounded in _DIRECTIONS.items():
        directed = rounded(exact)
        misses = int(np.count_nonzero(given != directed))
        # A tie may go either way, so only the elements that are nearer their other neighbour are evidence.
        evidence = int(np.count_nonzero(np.abs(directed - exact) > 0.5 + 1 / 64))
        trials = min(len(exact), 2 * evidence)
        if misses > 0.1 * evidence or _chance(misses, trials, 0.3 if rule.shared else 0.5) > _CHANCE:
            continue
        # An intermediate of lower precision can push all values between two neighbouring outputs the same way. The
        # pattern must therefore hold over many different outputs.
        if len(np.unique(directed)) < FEWEST_ELEMENTS // 2:
            continue
        if not rule.shared or _misses_of_one_factor(exact, given, rule.factors) > misses:
            return direction
    return None


def _chance(misses: int, trials: int, rate: float) -> float:
    """Chernoff's bound on the probability of at most `misses` in `trials`, if each misses with probability `rate`."""
    if misses >= rate * trials:
        return 1.0
    seen = misses / trials
    divergence = (1 - seen) * math.log((1 - seen) / (1 - rate)) + (seen * math.log(seen / rate) if misses else 0)
    return math.exp(-trials * divergence)


def _misses_of_one_factor(exact: Array, given: Array, factors: tuple[float, ...] | None) -> int:
    """Counts the elements that the innocent explanation does not fit.

    That explanation is that the kernel scaled every element by one rounded constant, and then rounded to nearest.
    `factors` lists the relative errors that such a constant can have. With None, the best-fitting one is found.
    """
    if factors is not None:
        return min(int(np.count_nonzero(np.abs(exact * (1 + x) - given) > 0.51)) for x in (0.0, *factors[:64]))
    low, high = np.sort([(given - exact - 0.5) / exact, (given - exact + 0.5) / exact], axis=0)
    low, high = np.sort(low), np.sort(high)
    explained = np.arange(1, len(low) + 1) - np.searchsorted(high, low, side="left")
    return len(low) - int(explained.max())
