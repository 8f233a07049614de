"""Matches case ids against the patterns of a waivers file.

Matching is stricter than for `-k`, because an accidental match would hide a failure.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

# A number's decimal point and the sign of its exponent are part of it, so that `p=1` does not cover `p=1.5`.
_WORD = re.compile(r"\w+(?:(?:(?<=\d)\.|(?<=\d[eE])[-+])\d\w*)*")
_HEAD_LENGTH = 3


def covers(pattern: str, case_id: str) -> bool:
    """Whether the id contains the pattern, which may begin or end inside a word or number only with a `*`."""
    first, *others = pattern.split("*")
    inside_words = {place for word in _WORD.finditer(case_id) for place in range(word.start() + 1, word.end())}
    ends = [start + len(first) for start in _places(first, case_id, 0) if start not in inside_words]
    for part in others:
        if not ends:
            return False
        # The earliest end leaves the most room for the parts that follow.
        ends = [start + len(part) for start in _places(part, case_id, ends[0])]
    return any(end not in inside_words for end in ends)


def _places(part: str, text: str, start: int) -> Iterator[int]:
    while (start := text.find(part, start)) >= 0:
        yield start
        start += 1


class PatternIndex:
    """Finds the patterns that cover an id without trying them all, since a site may have tens of thousands.

    A pattern that is one of `ids` covers that case alone. Any other is filed under the rarest of the pieces between
    its stars, and is tried only on the ids that contain that piece.
    """

    def __init__(self, patterns: Iterable[str], ids: Iterable[str]) -> None:
        distinct = set(patterns)
        self._whole = distinct.intersection(ids) if distinct else set()
        partial = distinct - self._whole
        uses = Counter(piece for pattern in partial for piece in pattern.split("*"))
        self._by_piece: dict[str, list[str]] = defaultdict(list)
        self._piece_lengths: dict[str, set[int]] = defaultdict(set)
        """For the first few characters of any piece, the lengths of the pieces that begin so."""
        self._too_short: list[str] = []
        for pattern in partial:
            if pieces := [piece for piece in pattern.split("*") if len(piece) >= _HEAD_LENGTH]:
                rarest = min(pieces, key=lambda piece: (uses[piece], -len(piece)))
                self._by_piece[rarest].append(pattern)
                self._piece_lengths[rarest[:_HEAD_LENGTH]].add(len(rarest))
            else:
                self._too_short.append(pattern)

    def covering(self, case_id: str) -> list[str]:
        """The patterns that cover this id."""
        candidates = set(self._too_short)
        for start in range(len(case_id)) if self._by_piece else ():
            for length in self._piece_lengths.get(case_id[start : start + _HEAD_LENGTH], ()):
                candidates.update(self._by_piece.get(case_id[start : start + length], ()))
        return [case_id] * (case_id in self._whole) + [pattern for pattern in candidates if covers(pattern, case_id)]
