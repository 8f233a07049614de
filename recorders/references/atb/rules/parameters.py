"""The statements that rules make about an operation's parameters, the JSON object in a row's OpParam column.

`statements.Rules` adds those about tensors, and explains how rules are run.
"""

import copy
import json
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias, TypeVar

from goldenstore.recorders.references.atb.rules.call import AcceptedCall, Breach
from goldenstore.recorders.references.atb.rules.drawing import Drawing
from goldenstore.recorders.references.atb.rules.row import Row

T = TypeVar("T")
Draw: TypeAlias = Sequence[T] | Callable[[Drawing], T] | None
"""What to generate for a parameter: values to pick from, a function that picks one, or None for the usual values."""

REQUIRED: Any = object()
"""Given as the default of a parameter that has none. ATB's tester refuses a row without such a key."""


class Refused(Exception):
    """Stops an operation's rules at a breach that leaves no usable value for the statements after it."""


class ParameterRules:
    """The statements about parameters. Each returns the parameter's value, and stores it as `call[key]`.

    `flag`, `integer`, `number`, `text`, `integers` and `numbers` take these arguments, where they apply:

        key: The name in OpParam. A member of a nested object has a dotted name, such as `normParam.epsilon`.
        default: The value when the row leaves the key out, or `REQUIRED`.
        one_of: The values that ATB accepts.
        low, high: The inclusive limits that ATB accepts. For a list, they apply to each item.
        length: The accepted length of a list, or a range of lengths.
        draw: The values to use when generating cases. It does not narrow what is accepted.
        repair: A value that replaces a bad one. Without it, a bad value makes the row invalid.

    Example:
        heads = c.integer("headNum", REQUIRED, low=1, draw=(1, 2, 8))
        c.require(heads % 2 == 0, "headNum must be even")
    """

    def __init__(self, row: Row, soc: str, drawing: Drawing | None) -> None:
        self.call = AcceptedCall(soc)
        self.soc, self.chip = soc, self.call.chip
        self.params = row.params
        self.breaches: list[Breach] = []
        self.bad_values: list[tuple[str, Any]] = []
        """Pairs of a key and a value that would break its rule, for generating invalid cases."""
        self._drawing = drawing
        self._stage = "C"

    def require(self, holds: object, rule: str, status: str | None = None) -> None:
        """States a rule that no other statement can express. A generated call that breaks it is drawn again.

        Args:
            holds: Whether the call obeys the rule.
            rule: The rule in words, as the user will read it.
            status: ATB's status for a breach, such as `INVALID_PARAM`, or a stage and status in full, such as
                `S:ERROR_INVALID_PARAM`. The default is `INVALID_PARAM` while ATB creates the operation, and
                `INVALID_TENSOR_DIM` afterwards.
        """
        if not holds:
            self._refuse(rule, status or ("INVALID_PARAM" if self._stage == "C" else "INVALID_TENSOR_DIM"))

    def reserved(self, key: str) -> None:
        """States that a list of reserved bytes must be all zeros, if the row gives it."""
        value = _lookup(self.params, key, [])
        self.require(isinstance(value, list) and not any(value), f"the reserved bytes {key} must be 0")

    def keep(self, **facts: Any) -> None:
        """Hands facts that the rules worked out to `inputs` and `reference`, as `call[name]`."""
        self.call.values.update(facts)

    def flag(self, key: str, default: bool, one_of: Sequence[bool] = (False, True), *, draw: Draw[bool] = None) -> bool:
        """States a boolean parameter."""
        self.bad_values += [(key, value) for value in (False, True) if value not in one_of]
        return bool(self._parameter(key, default, one_of.__contains__, _listed(one_of), draw or one_of))

    def integer(
        self,
        key: str,
        default: int,
        one_of: Sequence[int] | None = None,
        *,
        low: int | None = None,
        high: int | None = None,
        draw: Draw[int] = None,
        repair: int | None = None,
    ) -> int:
        """States an integer parameter, which may stand for a member of one of ATB's enums."""

        def admits(value: Any) -> bool:
            return _is_integer(value) and _within(int(value), low, high) and (one_of is None or int(value) in one_of)

        if one_of is not None:
            self.require(one_of, f"no value of {key} suits the rest of the row")
            ends = [one_of[0], one_of[-1]] if isinstance(one_of, range) else one_of
            self.bad_values += [(key, min(ends) - 1), (key, max(ends) + 1)]
        self.bad_values += [(key, limit + step) for limit, step in ((low, -1), (high, 1)) if limit is not None]
        wanted = _listed(one_of) if one_of is not None else f"an integer{_limits(low, high)}"
        usual = one_of or ([default] if low is None else range(low, low + 8))
        value = self.call.values[key] = int(self._parameter(key, default, admits, wanted, draw or usual, repair))
        return value

    def number(
        self,
        key: str,
        default: float,
        *,
        low: float | None = None,
        high: float | None = None,
        positive: bool = False,
        draw: Draw[float] = None,
    ) -> float:
        """States a floating-point parameter. With `positive`, it must be above zero."""

        def admits(value: Any) -> bool:
            return _is_number(value) and _within(value, low, high) and (value > 0 or not positive)

        self.bad_values += [(key, 0)] * positive
        wanted = f"a {'positive ' * positive}number{_limits(low, high)}"
        value = self.call.values[key] = float(self._parameter(key, default, admits, wanted, draw or [default]))
        return value

    def text(self, key: str, default: str, one_of: Sequence[str] | None = None, *, draw: Draw[str] = None) -> str:
        """States a string parameter."""

        def admits(value: Any) -> bool:
            return isinstance(value, str) and (one_of is None or value in one_of)

        self.bad_values += [(key, "unknown")] * (one_of is not None)
        wanted = "text" if one_of is None else _listed(one_of)
        return str(self._parameter(key, default, admits, wanted, draw or one_of or [default]))

    def integers(
        self,
        key: str,
        default: Sequence[int],
        length: int | range = range(2**31),
        *,
        low: int | None = None,
        high: int | None = None,
        draw: Draw[Sequence[int]] = None,
        repair: Sequence[int] | None = None,
    ) -> list[int]:
        """States a parameter that is a list of integers."""
        lengths = range(length, length + 1) if isinstance(length, int) else length

        def admits(value: Any) -> bool:
            listed = isinstance(value, list | tuple) and len(value) in lengths
            return listed and all(_is_integer(item) and _within(item, low, high) for item in value)

        def usual(drawing: Drawing) -> list[int]:
            first = low or 0
            last = first + 32 if high is None else min(high, first + 32)
            return [drawing.randint(first, max(first, last)) for _ in range(drawing.choice(lengths[:5]))]

        count = f"{_listed(lengths)} " if lengths.stop < 2**31 else f"at least {lengths.start} " * (lengths.start > 0)
        wanted = f"a list of {count}integers{_limits(low, high)}"
        value = [int(item) for item in self._parameter(key, default, admits, wanted, draw or usual, repair)]
        self.bad_values += [
            (key, [limit + step, *value[1:]]) for limit, step in ((low, -1), (high, 1)) if limit is not None
        ]
        self.call.values[key] = value
        return value

    def numbers(self, key: str, default: Sequence[float], length: range, *, draw: Draw[Sequence[float]]) -> list[float]:
        """States a parameter that is a list of floating-point numbers."""

        def admits(value: Any) -> bool:
            return isinstance(value, list | tuple) and len(value) in length and all(map(_is_number, value))

        return list(self._parameter(key, default, admits, f"a list of {_listed(length)} numbers", draw))

    def _parameter(
        self, key: str, default: Any, admits: Callable[[Any], bool], wanted: str, draw: Draw[Any], repair: Any = None
    ) -> Any:
        """Reads a parameter, drawing it first when generating, and records a breach unless `admits` accepts it."""
        *parents, leaf = key.split(".")
        if (drawing := self._drawing) is not None and _lookup(self.params, key, None) is None:
            # Generator files give the members of nested objects as plain keys.
            if parents and leaf in self.params:
                drawn = self.params[leaf]
            elif callable(draw):
                drawn = draw(drawing)
            else:
                options = draw if isinstance(draw, range) else [option for option in draw or () if admits(option)]
                drawn = drawing.choice(options) if options else default
            if drawn is not REQUIRED:
                self.params = with_parameter(self.params, key, list(drawn) if isinstance(drawn, tuple) else drawn)
        value = _lookup(self.params, key, default)
        if value is REQUIRED:
            self.breaches.append(Breach(f"{key} is required", "C:ERROR_INVALID_PARAM"))
            raise Refused
        if not admits(value):
            rule = f"{key} must be {wanted}, not {json.dumps(value)[:80]}"
            if repair is None:
                self._refuse(rule, "INVALID_PARAM")
            self.breaches.append(Breach(rule, f"{self._stage}:ERROR_INVALID_PARAM", f"{key} {value} -> {repair}"))
            self.params, value = with_parameter(self.params, key, repair), repair
        self.call.values[key] = value
        return value

    def _refuse(self, rule: str, status: str) -> NoReturn:
        error = status if ":" in status else f"{self._stage}:ERROR_{status}"
        self.breaches.append(Breach(rule, error))
        raise Refused


def _lookup(params: dict[str, Any], key: str, default: Any) -> Any:
    value: Any = params
    for part in key.split("."):
        if not isinstance(value, dict) or part not in value:
            return default
        value = value[part]
    return value


def with_parameter(params: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """Returns a copy of `params` in which the dotted `key` has this value."""
    first, _, rest = key.partition(".")
    inner = params.get(first)
    nested = with_parameter(inner if isinstance(inner, dict) else {}, rest, value) if rest else copy.copy(value)
    return {**params, first: nested}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e300


def _is_integer(value: Any) -> bool:
    # ATB's JSON reader truncates a fraction, and takes true and false for 1 and 0.
    return _is_number(value) and -(2**63) <= value < 2**63


def _within(value: float, low: float | None, high: float | None) -> bool:
    return (low is None or value >= low) and (high is None or value <= high)


def _limits(low: float | None, high: float | None) -> str:
    return (f" from {low}" if low is not None else "") + (f" up to {high}" if high is not None else "")


def _listed(options: Sequence[Any]) -> str:
    if isinstance(options, range) and len(options) > 2 and options.step == 1:
        return f"{options[0]} to {options[-1]}"
    return " or ".join(json.dumps(option) for option in options[:24])
