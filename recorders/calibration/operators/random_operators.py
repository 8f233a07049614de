"""Controls the random operators of a computation, and notes what their results were drawn from.

To learn what a random output may be, calibration runs the computation many times. Each run either has its own seed or
has all its draws fixed at one number, which shows, for example, what dropout gives when it keeps every element.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import Operator, TracedCall, signature, tensors_in
from goldenstore.recorders.calibration.choices import Choices, Law, Lottery
from goldenstore.recorders.calibration.estimate import Estimate

_COINS = frozenset({"bernoulli"})
_UNIFORM = frozenset({"rand", "rand_like", "uniform"})
_NEVER_QUITE = 1e-9
"""The least probability for an outcome whose weight is rounded, since a kernel's weight may then be above 0."""


def is_random(operator: Operator, given: dict[str, Any]) -> bool:
    """Whether this call draws numbers. An operator with dropout does not if that is switched off."""
    if torch.Tag.nondeterministic_seeded not in operator.tags:
        return False
    switches = [name for name in ("dropout_p", "dropout", "training", "train") if name in signature(operator).defaults]
    return all(given.get(name, signature(operator).defaults[name]) for name in switches)


@dataclass
class Dice:
    """Makes the random draws of one run, and keeps a record of them."""

    seed: int = 0
    fixed: Tensor | None = None
    """The uniform number on [0, 1] from which each coin and each uniform element is made, in place of a random one."""
    rolls: list[tuple[str, torch.Size]] = field(default_factory=list)
    """The name of each random operator that was called, and the shape that it drew."""
    chance: Tensor | None = None
    """The probability of heads for the last coins that were flipped."""
    last: Tensor | None = None
    """What the last random operator drew, if that was complex."""

    @property
    def can_be_fixed(self) -> bool:
        """Whether the run drew just once, and from a distribution that `fixed` can stand in for."""
        return len(self.rolls) == 1 and self.rolls[0][0] in _COINS | _UNIFORM

    def roll(self, operator: Operator, args: Any, kwargs: dict[str, Any], given: dict[str, Any]) -> Any:
        """Calls a random operator. `given` holds the same arguments as `args` and `kwargs`, all by name."""
        name = signature(operator).name
        if name in _COINS:
            in_place = "self" in signature(operator).written
            chance = given.get("p", 0.5 if in_place else given["self"])
            self.chance = torch.as_tensor(chance, dtype=torch.float64).detach().clone()
        # A generator that the reference seeds itself is ignored, because a device would not give its stream anyway.
        torch.default_generator.manual_seed(self.seed * 1_000_003 + len(self.rolls))
        result = operator(*args, **{name: None if name == "generator" else x for name, x in kwargs.items()})
        drawn = tensors_in(result)[0]
        self.rolls.append((name, drawn.shape))
        self.last = drawn.detach().clone() if drawn.is_complex() else None
        if self.fixed is not None:
            fixed = self.fixed.reshape(drawn.shape if self.fixed.dim() else ())
            low, high = given.get("from", 0.0), given.get("to", 1.0)
            drawn.detach().copy_(fixed < 0.5 if name in _COINS else low + (high - low) * fixed)
        return result


def drawn(call: TracedCall, choices: Choices) -> list[Estimate]:
    """The results of a random operator, each marked with what it was drawn from, where that is known."""
    results = call.as_given()
    shape = call.own[0].shape
    if call.name == "multinomial" and call.own[0].numel():
        weights = call["self"]
        table = weights.wide / weights.wide.sum(-1, keepdim=True)
        if weights.variance is not None:
            table = torch.where(weights.variance != 0, table.clamp_min(_NEVER_QUITE), table)
        table = table.reshape(-1, table.shape[-1])
        rows = choices.add(Lottery(table, None, call["replacement"]), len(table))
        results[0].origin = rows.view(*shape[:-1], 1).expand(shape)
    elif (law := _law(call)) is not None:
        results[0].origin = choices.add(law)[0].expand(shape)
    return results


def _law(call: TracedCall) -> Law | None:
    """The distribution of a call's elements, or None if it is unknown or a tensor argument gives each its own."""
    dtype = call.own[0].dtype
    if any(isinstance(x, Estimate) for name, x in call.given.items() if name != "self"):
        return None
    match call.name:
        case "rand" | "rand_like" | "uniform":
            ends = torch.tensor([call.get("from", 0.0), call.get("to", 1.0)], dtype=torch.float64)
            # A draw next to a bound may be rounded to the bound as the dtype holds it, which can lie outside.
            ends = torch.cat([ends, ends.to(dtype).real.double()])
            return Law(float(ends.min()), float(ends.max()))
        case "randint" | "randint_like" | "random":
            high = call.get("high", call.get("to"))
            # `high` is left out, unless a floating dtype is too coarse to tell it from the number before it.
            top = None if high is None else high - (0 if dtype.is_floating_point and high > 256 else 1)
            return Law(call.get("low", call.get("from", 0)), top)
        case "randperm":
            return Law(permutation=True)
        case "exponential" | "log_normal" | "geometric":
            return Law(low=0.0)
        case "randn" | "randn_like" | "cauchy" | "normal":
            return Law()
    return None


def looked_up(call: TracedCall, choices: Choices) -> Tensor | None:
    """The origin of `table.gather(-1, draws)`, or None if the call is not of that form.

    Its result is a draw among the table's entries. That is how top-k sampling turns a drawn rank into a token.
    """
    table, index = call["self"], call["index"]
    found, rows = choices.behind(index.origin)
    if len(found) != 1 or not isinstance(found[0], Lottery) or (rows < 0).any() or table.variance is not None:
        return None
    lottery = found[0]
    if call["dim"] % table.value.dim() != table.value.dim() - 1 or table.shape[:-1] != index.shape[:-1]:
        return None
    rows, entries = rows.reshape(-1, rows.shape[-1]), table.value.reshape(-1, table.shape[-1])
    if (rows != rows[:, :1]).any() or entries.shape[1] < lottery.probabilities.shape[1]:
        return None
    probabilities = lottery.probabilities[rows[:, 0]]
    columns = torch.arange(probabilities.shape[1]).expand(probabilities.shape)
    outcomes = entries.gather(1, columns if lottery.outcomes is None else lottery.outcomes[rows[:, 0]].long())
    distinct = not lottery.replacement and all(len(row.unique()) == len(row) for row in outcomes)
    numbers = choices.add(Lottery(probabilities, outcomes, not distinct), len(rows))
    return numbers[:, None].expand(rows.shape).reshape(index.shape)
