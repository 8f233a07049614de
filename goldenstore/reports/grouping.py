"""Sorts many failures into a few groups, and finds what sets each apart from its operator's passing cases.

An operator's failures are first split by symptom. For each symptom, a search then looks for a condition, made of up to
three traits, that the failing cases meet and the passing ones do not: "float16 with a last dimension that is no
multiple of 16". A set of cases is held as an integer with one bit for each case, which makes that search fast.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from goldenstore.model.result import BAD_STATUSES, Diagnosis, Report, Result
from goldenstore.reports.traits import Trait, bits, traits

JUDGING = ("replay", "judge")
"""The commands whose results can be grouped."""

_MOST_TRAITS = 3
_BEAM = 8
_MOST_CONDITIONS = 12
_MOST_SYMPTOMS = 12
"""The limit for one operator. Each symptom costs a search, and any more are usually messages that differ by chance."""
# Counts, sizes, addresses and ids change from case to case of one fault. An id may happen to hold no decimal digit.
_VARYING = re.compile(r"(?:\b\w*\d\w*|\b[a-fA-F]{4,}\b|[\s,-])+")
_LOOSE_EVIDENCE = 12.0
"""The extra evidence that a condition needs if many of the cases that meet it pass."""
_NOT_OF_VALUES = (
    "input-changed",
    "input-reshaped",
    "stray-write",
    "not-same-tensor",
    "not-same-bits",
    "shape",
    "dtype",
    "leaves",
)


@dataclass
class Group:
    """Failures of one operator that probably have one cause."""

    op: str
    status: str
    condition: str
    """What these cases have in common, in words. Empty if nothing was found that sets them apart."""
    cases: list[Result]
    """Those with the commonest diagnosis come first, and among them the smallest."""
    passing: int = 0
    """How many cases meet the condition and pass."""
    diagnosis: Diagnosis | None = None
    """The diagnosis of the first case, which is of the group's commonest kind."""
    diagnosed: int = 0
    """How many cases have a diagnosis of that kind."""
    positions: list[int] = field(default_factory=list)
    """The place of each of `cases` in the report."""

    def fields(self) -> dict[str, object]:
        """The group as the JSON report has it, with ids in the place of results."""
        named = {name: value for name, value in vars(self).items() if name != "positions"}
        return named | {"cases": [result.id for result in self.cases]}


class _Condition(NamedTuple):
    """Some traits, and the cases that have them all.

    `evidence` is the negative logarithm of the probability that they fit the failures by chance, less the traits'
    costs.
    """

    evidence: float
    traits: tuple[Trait, ...]
    cases: int


def group_failures(report: Report) -> list[Group]:
    """Groups the bad cases of a replay or of `golden judge`, largest group first. Other reports have no groups."""
    by_op: dict[str, list[Result]] = defaultdict(list)
    bad_ops = {result.op for result in report.bad()} if report.command in JUDGING else set()
    positions: dict[int, int] = {}
    for position, result in enumerate(report.cases if bad_ops else ()):
        if result.op in bad_ops and (result.status == "passed" or result.status in BAD_STATUSES):
            by_op[result.op].append(result)
            positions[id(result)] = position
    groups = [group for results in by_op.values() for group in _groups(results)]
    for group in groups:
        group.positions = [positions[id(result)] for result in group.cases]
    return sorted(groups, key=lambda group: -len(group.cases))


def _groups(results: Sequence[Result]) -> Iterator[Group]:
    # Neither sizes nor dtypes explain the failure of a case that passes when it runs alone.
    if dependent := bits(np.array(["fails_after" in result.notes for result in results])):
        for members in _cases_by_symptom(results):
            if members & dependent:
                yield _group(results, members & dependent, "cases that fail only after an earlier case")
    symptoms = [members & ~dependent for members in _cases_by_symptom(results) if members & ~dependent]
    passing = bits(np.array([result.status == "passed" for result in results]))
    known = traits(results) if symptoms and passing else []
    for failing in symptoms:
        for _ in range(_MOST_CONDITIONS):
            condition = _best_condition(known, failing, passing)
            if condition is None:
                break
            yield _group(results, condition.cases & failing, _words(condition), (condition.cases & passing).bit_count())
            failing &= ~condition.cases
        if failing:
            yield _group(results, failing, "every case" if failing.bit_count() == len(results) > 1 else "")


def _cases_by_symptom(results: Sequence[Result]) -> list[int]:
    """For each symptom, the bits of the bad cases that have it."""
    symptoms = [None if result.status == "passed" else (result.status, _symptom(result)) for result in results]
    counts = Counter(filter(None, symptoms))
    kept = {symptom for symptom, count in counts.most_common(_MOST_SYMPTOMS) if count > 1}
    numbers: dict[tuple[str, str], int] = {}
    column = np.full(len(results), -1)
    for position, symptom in enumerate(symptoms):
        if symptom:
            is_rare = len(counts) > _MOST_SYMPTOMS and symptom not in kept
            column[position] = numbers.setdefault((symptom[0], "") if is_rare else symptom, len(numbers))
    return [bits(column == number) for number in numbers.values()]


def _symptom(result: Result) -> str:
    """A key for the way in which a case failed. Cases with different keys are assumed to have different causes."""
    problems = [finding.problem for finding in result.outputs if finding.problem]
    if problems:
        return problems[0] if problems[0] in _NOT_OF_VALUES else "values"
    return _VARYING.sub(" ", result.reason[:300])[:60]


def _best_condition(known: list[Trait], failing: int, passing: int) -> _Condition | None:
    """A beam search for the few traits whose fit is least likely to be chance."""
    failures, passes = failing.bit_count(), passing.bit_count()
    known = [trait for trait in known if trait.cases & failing]
    beam, accepted = [_Condition(0, (), failing | passing)], []
    for _ in range(_MOST_TRAITS):
        longer: dict[int, _Condition] = {}
        for shorter in beam:
            for trait in known:
                cases, chosen = shorter.cases & trait.cases, (*shorter.traits, trait)
                hits, misses = (cases & failing).bit_count(), (cases & passing).bit_count()
                if cases == shorter.cases or hits * passes <= misses * failures:
                    continue
                chance = _log_choose(failures, hits) + _log_choose(passes, misses)
                surprise = _log_choose(failures + passes, hits + misses) - chance
                condition = _Condition(surprise - sum(one.cost for one in chosen), chosen, cases)
                if cases not in longer or condition.evidence > longer[cases].evidence:
                    longer[cases] = condition
                if hits == failures and not misses:
                    needed = 0.0 if hits >= len(chosen) else math.inf
                else:
                    needed = math.log(failures + passes) if hits > 9 * misses and hits > len(chosen) else math.inf
                if condition.evidence > min(needed, _LOOSE_EVIDENCE + math.log(failures + passes)):
                    accepted.append((hits > 9 * misses, condition))
        beam = sorted(longer.values(), key=lambda condition: -condition.evidence)[:_BEAM]
    # A condition that many passing cases also meet wins only with four times the evidence of a strict one.
    return max(accepted, key=lambda pair: pair[1].evidence * (4 if pair[0] else 1), default=(False, None))[1]


def _log_choose(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)


def _words(condition: _Condition) -> str:
    dtypes = min((trait.text for trait in condition.traits if trait.is_dtype), key=len, default="cases")
    phrases: dict[str, str] = {}
    for trait in condition.traits:
        if trait.subject in phrases:
            phrases[trait.subject] += " and" + trait.text.removeprefix(trait.subject).removeprefix(" that")
        elif not trait.is_dtype:
            phrases[trait.subject or trait.text] = trait.text
    others = " and ".join(phrases.values())
    return f"{dtypes} with {others}" if others else dtypes


def _group(results: Sequence[Result], members: int, condition: str, passing: int = 0) -> Group:
    cases = [result for result, bit in zip(results, reversed(f"{members:b}"), strict=False) if bit == "1"]
    kinds = Counter(diagnosis.kind for diagnosis in map(_diagnosis, cases) if diagnosis)
    kind, count = kinds.most_common(1)[0] if kinds else (None, 0)

    def rank(result: Result) -> tuple[bool, int]:
        diagnosis = _diagnosis(result)
        return (diagnosis.kind if diagnosis else None) != kind, sum(finding.elements for finding in result.outputs)

    cases.sort(key=rank)
    return Group(cases[0].op, cases[0].status, condition, cases, passing, _diagnosis(cases[0]), count)


def _diagnosis(result: Result) -> Diagnosis | None:
    return next((finding.diagnosis for finding in result.outputs if finding.diagnosis), None)
