"""The sizes that can be chosen for a variant, and the sizes that a case's contract makes follow from those."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from goldenstore.model.arguments import Argument, Fields, Items
from goldenstore.model.case import Case, Program, Step
from goldenstore.model.contract import Contract, Dim, IndexRule, positioned
from goldenstore.model.contract_use import views_by_position
from goldenstore.model.size_formulas import evaluate, names_in
from goldenstore.recorders.drafting.valid_indices import can_draw, smallest_bound
from goldenstore.recorders.edges.operands import Operand, Shape


class Slot(NamedTuple):
    """A place that holds a size.

    That is an axis of the operand with this number, a size of the contract with this name or, with no operand, one of
    the program's integer arguments.
    """

    operand: int | str | None
    position: int = 0


Sizes = Mapping[Slot, int]
Scalar = bool | int | float | str
Scalars = Mapping[str, Scalar | Items]
"""Values for arguments of the call, by their positions."""


class Slots:
    """Turns a choice of sizes into the shapes and integer arguments of one case, and holds it to the contract.

    An axis or an integer that the contract writes as a formula is not chosen. The names in the formula are, so that it
    changes together with everything else that uses them.

    Args:
        case: The parent case.
        operands: Its input tensors.
        free: The numbers of the operands whose shapes do not follow from results.
        twins: For an operand that must keep the shape of another, the number of that other.
    """

    def __init__(self, case: Case, operands: Sequence[Operand], free: Sequence[int], twins: Mapping[int, int]) -> None:
        self._case, self._operands, self._twins = case, operands, twins
        self.contract = contract = case.contract or Contract()
        views = views_by_position(case.op, case.programs[0])
        self.rules: dict[int, IndexRule] = {views[position]: rule for position, rule in contract.indices.items()}
        self.contiguous = {views[position]: extent for position, extent in contract.contiguous.items()}
        self.ranges = {views[position]: limits for position, limits in contract.ranges.items()}
        self._formulas = {
            Slot(views[position], axis): formula
            for position, formulas in contract.shapes.items()
            for axis, formula in enumerate(formulas)
            if formula
        }
        axes = {
            Slot(number, axis): size
            for number in free
            if number not in twins
            for axis, size in enumerate(operands[number].view.shape)
        }
        integers: dict[Slot, int] = {}
        self.scalars: dict[str, tuple[Scalar, Slot | None]] = {}
        """The numbers, flags and words of the call that use no name, each with its slot if it has one."""
        for step in (step for program in case.programs for step in program.steps):
            for position, value in positioned(step.args, step.kwargs):
                slot = Slot(None, len(integers)) if type(value) is int else None
                if slot and isinstance(value, int):
                    integers[slot] = value
                if step.op == case.op and slot and position in contract.integers:
                    self._formulas[slot] = contract.integers[position]
                elif step.op == case.op and isinstance(value, int | float | str):
                    self.scalars.setdefault(position, (value, slot))
        self.own: Sizes = {
            **{Slot(name): dim.size for name, dim in contract.dims.items()},
            **{slot: size for slot, size in axes.items() if slot not in self._formulas},
            **{slot: value for slot, value in integers.items() if value > 1 and slot not in self._formulas},
        }
        """The parent's value for each slot that can be chosen."""

    def shape(self, number: int, sizes: Sizes) -> Shape:
        number = self._twins.get(number, number)
        return tuple(self._size(Slot(number, axis), sizes) for axis in range(len(self._operands[number].view.shape)))

    def bound(self, number: int, sizes: Sizes) -> int:
        """The bound of an operand's index rule at these sizes."""
        return self._value(self.rules[number].bound, sizes) or 0

    def limits(self, slot: Slot) -> Dim | None:
        return self.contract.dims[slot.operand] if isinstance(slot.operand, str) else None

    def axes_of(self, slot: Slot, exactly: bool = False) -> list[tuple[int, int]]:
        """The operand and axis of each place that changes with a slot or, with `exactly`, that has its very size."""
        if not isinstance(slot.operand, str):
            return [] if slot.operand is None else [(slot.operand, slot.position)]
        return [
            (place.operand, place.position)
            for place, formula in self._formulas.items()
            if isinstance(place.operand, int)
            and (formula.strip() == f"${slot.operand}" if exactly else slot.operand in names_in(formula))
        ]

    def allow(self, sizes: Sizes) -> bool:
        """Whether the sizes keep to the contract, and leave room for valid indices."""
        formulas = [*self._formulas.values(), *(rule.bound for rule in self.rules.values())]
        return (
            all(dim.allows(sizes[Slot(name)]) for name, dim in self.contract.dims.items())
            and all(self._value(formula, sizes) is not None for formula in formulas)
            and all(
                can_draw(
                    rule, self.shape(number, sizes), self.bound(number, sizes), self._operands[number].buffer.dtype
                )
                for number, rule in self.rules.items()
            )
        )

    def fitted(self, sizes: Sizes) -> Sizes:
        """The sizes with each name raised to a value that its limits allow, and to what its index tensors need.

        More tokens with distinct slots need a larger cache, for example. The result may still be past a `max`.
        """
        fitted = {**sizes, **{Slot(name): _raised(dim, sizes[Slot(name)]) for name, dim in self.contract.dims.items()}}
        for number, rule in self.rules.items():
            for name in names_in(rule.bound):
                dim, needed = self.contract.dims[name], smallest_bound(rule, self.shape(number, fitted))
                if (bound := self.bound(number, fitted)) < needed:
                    size = _raised(dim, math.ceil(max(fitted[Slot(name)], 1) * needed / max(bound, 1)))
                    fitted[Slot(name)] = size if dim.allows(size) else fitted[Slot(name)]
        return fitted

    def contract_at(self, sizes: Sizes) -> Contract | None:
        """The contract of a variant, in which each name has its new size."""
        dims = {name: replace(dim, size=sizes[Slot(name)]) for name, dim in self.contract.dims.items()}
        return self._case.contract and replace(self.contract, dims=dims)

    def programs(self, sizes: Sizes, scalars: Scalars) -> list[Program]:
        """The case's programs with the integer arguments that these sizes give, and with `scalars` in the call."""
        slots = (Slot(None, position) for position in itertools.count())

        def visit(argument: Argument, position: str, given: Scalars) -> Argument:
            if isinstance(argument, Items):
                items = (visit(item, f"{position}.{number}", given) for number, item in enumerate(argument.items))
                return replace(argument, items=tuple(items))
            if isinstance(argument, Fields):
                fields = {name: visit(item, f"{position}.{name}", given) for name, item in argument.fields.items()}
                return replace(argument, fields=fields)
            if type(argument) is int and ((slot := next(slots)) in sizes or slot in self._formulas):
                argument = self._size(slot, sizes)
            return given.get(position, argument)

        def visit_step(step: Step) -> Step:
            given = scalars if step.op == self._case.op else {}
            args = tuple(visit(item, f"args.{number}", given) for number, item in enumerate(step.args))
            kwargs = {name: visit(item, f"kwargs.{name}", given) for name, item in step.kwargs.items()}
            return replace(step, args=args, kwargs=kwargs)

        return [replace(program, steps=tuple(map(visit_step, program.steps))) for program in self._case.programs]

    def _size(self, slot: Slot, sizes: Sizes) -> int:
        return (self._value(self._formulas[slot], sizes) or 0) if slot in self._formulas else sizes[slot]

    def _value(self, formula: str, sizes: Sizes) -> int | None:
        return evaluate(formula, {name: sizes[Slot(name)] for name in names_in(formula)})


def _raised(dim: Dim, size: int) -> int:
    return -(-max(size, dim.min) // dim.multiple_of) * dim.multiple_of
