"""The random choices made while generating ATB cases."""

import random
from collections.abc import Sequence
from typing import Any

# These sizes lie around the 16-element and 32-byte blocks of the vector and cube units. Kernels most often go wrong in
# the last, partial block.
_AWKWARD_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 19, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 257)
_RANK_WEIGHTS = {1: 3.0, 2: 4.0, 3: 4.0, 4: 3.0, 5: 1.5}


class Drawing(random.Random):
    """A seeded random stream, with the values that a generator file prefers.

    The attributes hold those preferences. An empty one leaves the choice to the operation's rules.
    """

    def __init__(self, seed: str = "") -> None:
        super().__init__(seed)
        self.elements = 8192
        """The number of elements that a generated tensor should stay under, where its rules allow."""
        self.params: dict[str, list[Any]] = {}
        self.input_counts: Sequence[int] = ()
        self.dtypes: Sequence[str] = ()
        self.formats: Sequence[str] = ()
        self.ranks: dict[int, float] = {}
        self.sizes: Sequence[tuple[int, int, float]] = ()
        """The preferred sizes of an axis, as (lowest, highest, weight). Both ends are included."""
        self.insistent = True
        """Whether `sizes` also overrules the sizes that an operation suggests."""
        self.bounds: Sequence[tuple[float, float]] = ()
        self.fills: Sequence[str] = ()
        """The DataGenType values to pick from. Unlike the other preferences, this must be set before rules are run."""

    def preferred(self, options: Sequence[str], wanted: Sequence[str]) -> str:
        """Picks one of `options`, keeping to those in `wanted` if there are any."""
        return self.choice([option for option in options if option in wanted] or options)

    def rank(self, options: Sequence[int]) -> int:
        """Picks a number of axes from `options`."""
        weights = [self.ranks.get(rank, 0.0) for rank in options]
        return self.choices(options, weights if any(weights) else [_RANK_WEIGHTS.get(rank, 0.5) for rank in options])[0]

    def size(self, room: int) -> int:
        """Picks the size of an axis: a preferred one if there are any, or else an awkward one that fits `room`."""
        if self.sizes:
            low, high, _ = self.choices(self.sizes, [weight for *_, weight in self.sizes])[0]
            return self.randint(low, high)
        return self.choice([size for size in _AWKWARD_SIZES if size <= max(room, 2)])
