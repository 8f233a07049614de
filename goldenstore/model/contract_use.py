"""Finds what a contract's positions stand for in a program, and checks that the contract fits that program."""

from goldenstore.model.arguments import Argument, Input, references
from goldenstore.model.case import GRADIENT_OP, Program
from goldenstore.model.contract import UPSTREAM, Contract, positioned
from goldenstore.model.size_formulas import evaluate, is_formula, names_in


def call_arguments(op: str, program: Program) -> dict[str, Argument]:
    """Returns the arguments of the program's first call of `op`, by their positions."""
    call = next((step for step in program.steps if step.op == op), None)
    return dict(positioned(call.args, call.kwargs)) if call else {}


def views_by_position(op: str, program: Program) -> dict[str, int]:
    """Returns the number of the view at each position of the call that holds an input tensor."""
    return {position: x.view for position, x in call_arguments(op, program).items() if isinstance(x, Input)}


def overwritten_views(contract: Contract | None, op: str, program: Program) -> set[int]:
    """Returns the numbers of the views in which the contract lets the kernel leave anything."""
    if contract is None or not contract.overwritten:
        return set()
    views = {view for position, view in views_by_position(op, program).items() if position in contract.overwritten}
    if UPSTREAM in contract.overwritten:
        gradients = [given for step in program.steps if step.op == GRADIENT_OP for given in step.args[2:]]
        views.update(given.view for given in references(gradients) if isinstance(given, Input))
    return views


def check_contract(contract: Contract, op: str, program: Program) -> None:
    """Raises `ValueError` unless the contract's sizes are valid, and are those of the program's call."""
    for name, dim in contract.dims.items():
        if dim.min < 0 or dim.multiple_of < 1 or not dim.allows(dim.size):
            raise ValueError(f"the contract's size ${name} is outside its own limits")
    sizes = {name: dim.size for name, dim in contract.dims.items()}

    def value_of(formula: str) -> int:
        is_known = is_formula(formula) and set(names_in(formula)) <= set(sizes)
        value = evaluate(formula, sizes) if is_known else None
        if value is None:
            raise ValueError("a formula of the contract gives no size")
        return value

    arguments, views = call_arguments(op, program), views_by_position(op, program)
    if not {*contract.shapes, *contract.indices, *contract.contiguous, *contract.ranges} <= set(views):
        raise ValueError("the contract describes a tensor that the call lacks")
    for position, formulas in contract.shapes.items():
        shape = program.views[views[position]].shape
        if len(shape) != len(formulas) or any(
            formula is not None and value_of(formula) != size for formula, size in zip(formulas, shape, strict=True)
        ):
            raise ValueError(f"the contract does not give the shape of {position}")
    for position, formula in contract.integers.items():
        if type(arguments.get(position)) is not int or arguments[position] != value_of(formula):
            raise ValueError(f"the contract does not give the value of {position}")
    for rule in contract.indices.values():
        value_of(rule.bound)
        if rule.least < 0:
            raise ValueError("the contract allows a negative index or length")
