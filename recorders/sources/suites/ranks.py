"""Reads the keys of a case that several ranks run together. docs/reference/collectives.md describes them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from goldenstore.execution.groups import group_constant
from goldenstore.execution.trees import mapped
from goldenstore.files import limits
from goldenstore.files.yaml_file import Section
from goldenstore.model.arguments import Output
from goldenstore.recorders.sources.suites.arguments import DrawnNumber, read_arguments
from goldenstore.recorders.sources.suites.contract_keys import read_mapping
from goldenstore.recorders.sources.suites.tensor_spec import TensorSpec

RANK_KEYS = ("ranks", "before", "after")
_FOR_ONE_RANK = ("forms", "agree", "grad", "expected", "dims", "intermediates")
_WORDS = ("by_rank", "group", "result")
"""A mapping that has one of these as its only key is not passed to the operator as it is."""


@dataclass(frozen=True)
class Call:
    """A call that prepares the case's own, or completes it. Its results are not judged."""

    op: str
    args: list[Any]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Ranks:
    """How many ranks run a case, and the calls that each makes around the case's own."""

    count: int
    before: Call | None
    after: Call | None

    @property
    def arguments(self) -> list[Any]:
        """The arguments of the calls before and after."""
        return [[call.args, call.kwargs] for call in (self.before, self.after) if call]

    def resolved(self, value: Any, rank: int, previous_step: int = 0) -> Any:
        """Returns `value` with what each `by_rank`, `group` and `result` in it means on one rank."""
        match value:
            case {"by_rank": choices} if len(value) == 1:
                return self.resolved(choices[rank], rank, previous_step)
            case {"group": label} if len(value) == 1:
                return group_constant(label)
            case {"result": leaf} if len(value) == 1:
                return Output(previous_step, leaf)
            case dict():
                return {key: self.resolved(item, rank, previous_step) for key, item in value.items()}
            case list():
                return [self.resolved(item, rank, previous_step) for item in value]
        return value

    def on_rank(self, rank: int) -> "Ranks":
        """Returns the calls before and after as one rank makes them."""
        own_step = 1 if self.before else 0
        before, after = (
            call and Call(call.op, *self.resolved([call.args, call.kwargs], rank, own_step))
            for call in (self.before, self.after)
        )
        return Ranks(self.count, before, after)


def read_ranks(entry: Section, arguments: list[Any]) -> Ranks | None:
    """Reads and checks a case's `ranks`, `before` and `after`. `arguments` are those of the case's own call."""
    if "ranks" not in entry:
        for key in entry.keys() & RANK_KEYS:
            raise entry.error(key, f"'{key}' is for a case of several ranks; add 'ranks'")
        return None
    count = entry["ranks"]
    if type(count) is not int or not 2 <= count <= limits.MAX_RANKS:
        raise entry.error("ranks", f"'ranks' is a whole number from 2 to {limits.MAX_RANKS}")
    for key in entry.keys() & _FOR_ONE_RANK:
        raise entry.error(key, f"a case of several ranks cannot have '{key}'")
    ranks = Ranks(count, _read_call(entry, "before"), _read_call(entry, "after"))
    _check_words(entry, "args", arguments, count, has_previous=ranks.before is not None)
    for key, call in (("before", ranks.before), ("after", ranks.after)):
        if call:
            _check_words(entry, key, [call.args, call.kwargs], count, has_previous=key == "after")
    return ranks


def _read_call(entry: Section, key: str) -> Call | None:
    if key not in entry:
        return None
    section = read_mapping(entry, key, "{op: torch.neg, args: [{result: 0}]}").with_keys(("op", "args", "kwargs"))
    if not isinstance(op := section.get("op"), str):
        raise entry.error(key, f"'{key}' needs 'op', as text")

    def placed(argument: Any) -> Any:
        # Data is drawn by position, so these positions must differ from those of the case's own call.
        is_drawn = isinstance(argument, TensorSpec | DrawnNumber)
        return replace(argument, position=f"{key}.{argument.position}") if is_drawn else argument

    return Call(op, *mapped(read_arguments(section, op), placed))


def _check_words(entry: Section, key: str, arguments: Any, count: int, *, has_previous: bool) -> None:
    for word, value in _words_in(arguments):
        if word == "by_rank" and not (isinstance(value, list) and len(value) == count):
            raise entry.error(key, f"'by_rank' is a list with one item for each of the {count} ranks")
        if word == "group" and not (isinstance(value, str) and value):
            raise entry.error(key, "'group' takes a label of your choice, as in {group: experts}")
        if word == "result" and not (has_previous and type(value) is int and value >= 0):
            raise entry.error(key, "'result' takes the position, from 0, of a result of the call before this one")


def _words_in(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        if len(value) == 1 and next(iter(value)) in _WORDS:
            yield from value.items()
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _words_in(item)
