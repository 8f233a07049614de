"""Edge cases that leave something out of the call: an optional tensor or result, or the gradient of an input.

A kernel often has a path of its own for each, such as a norm without a bias, or a backward for frozen weights.
"""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from goldenstore.model.arguments import Argument, Fields, Input, Items, references
from goldenstore.model.case import GRADIENT_OP, Program, Step
from goldenstore.model.contract import Contract
from goldenstore.model.contract_use import views_by_position
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.edges.layouts import all_laid_out
from goldenstore.recorders.edges.soundness import is_decidable
from goldenstore.recorders.edges.variants import SINGLED_OUT, Outcome, Parent, Variant


def omission_edges(parent: Parent, base: Variant, outcome: Outcome) -> Iterator[tuple[str, Draft]]:
    """Yields the cases as drafts, since their programs differ from the parent's."""
    whole = parent.draft("", base)
    program, *other_ranks = whole.case.programs
    if other_ranks or [step.op for step in program.steps if step.op != GRADIENT_OP] != [whole.case.op]:
        return
    for label, edited in itertools.chain(_omitted(parent, whole), _frozen(parent, program)):
        draft = _with_program(parent.draft(label, base), edited)
        trial = parent.for_draft(draft)
        if (variant := trial.resized(trial.sizes)) and is_decidable(trial, variant):
            yield label, draft
    yield from _without_extra_results(parent, base, outcome)


def _without_extra_results(parent: Parent, base: Variant, outcome: Outcome) -> Iterator[tuple[str, Draft]]:
    """Yields calls with a flag switched off that asks for a further result, such as a final state.

    That is the call which most programs make, and it may have a backward of its own, so it comes in other layouts too,
    with and without its optional tensors.
    """
    flags = [position for position, (own, _) in parent.slots.scalars.items() if own is True]
    for position in flags[:SINGLED_OUT] if len(outcome.outputs) > 1 else ():
        label = f"{position}=false"
        whole = parent.draft(label, base._replace(scalars={position: False}))
        (program,) = whole.case.programs
        draft = _with_program(whole, replace(program, steps=tuple(map(_from_first_result, program.steps))))
        trial = parent.for_draft(draft)
        variant = trial.resized(trial.sizes)
        tried = trial.outcome(variant) if variant else None
        if not variant or not tried or len(tried.written) != len(outcome.written):
            continue
        if len(tried.outputs) < len(outcome.outputs) and is_decidable(trial, variant):
            yield label, draft
            yield from _in_layouts(parent, label, draft)
            for name, bare in list(_omitted(trial, trial.draft("", variant)))[-1:]:
                yield from _in_layouts(parent, f"{label},{name}", _with_program(trial.draft("", variant), bare))


def _in_layouts(parent: Parent, label: str, draft: Draft) -> Iterator[tuple[str, Draft]]:
    """Yields an edited call of the parent with its operands transposed, and with gaps between their elements."""
    trial = parent.for_draft(draft)
    variant = trial.resized(trial.sizes)
    for layout in ("transposed", "sliced"):
        moved = all_laid_out(trial, variant, layout) if variant else {}
        if variant and moved and is_decidable(trial, variant.with_tensors(moved)):
            crossed, name = trial.draft("", variant.with_tensors(moved)), f"{label},inputs={layout}"
            crossed.case = replace(crossed.case, id=parent.id_of(name), tags=tuple(dict.fromkeys(crossed.case.tags)))
            yield name, crossed


def _from_first_result(step: Step) -> Step:
    """A backward step that starts from the first result alone. Any other step is left as it is."""
    if step.op != GRADIENT_OP:
        return step
    roots, upstream = (Items(tuple(references([listed]))[:1]) for listed in step.args[::2])
    return replace(step, args=(roots, step.args[1], upstream))


def _omitted(parent: Parent, whole: Draft) -> Iterator[tuple[str, Program]]:
    """Yields programs with None for each optional tensor in turn, and then for all of them."""
    (program,), op = whole.case.programs, whole.case.op
    views = views_by_position(op, program)
    optional = [
        views[position]
        for position in _optional_positions(whole.references.get(op), program.steps[0])
        if views.get(position) in parent.free and list(views.values()).count(views[position]) == 1
    ]
    for chosen in [*([number] for number in optional[-SINGLED_OUT:]), *([optional] if len(optional) > 1 else [])]:
        call = _with_inputs(program.steps[0], dict.fromkeys(chosen))
        edited = replace(program, steps=(call, *program.steps[1:]))
        yield f"{parent.name(chosen)}=omitted", _without_gradients(edited, chosen)


def _optional_positions(reference: Callable[..., Any] | None, call: Step) -> list[str]:
    """The arguments for which None is worth a trial.

    A user's reference may take None by accident, because the torch operators in it do. So only a default of None counts
    there. torch's own operators refuse what they do not mean to take.
    """
    positions = [*(f"args.{number}" for number in range(len(call.args))), *(f"kwargs.{name}" for name in call.kwargs)]
    if reference is None:
        return positions[1:]
    if not inspect.isfunction(reference):
        return []
    parameters = inspect.signature(reference).parameters.values()
    by_default = {
        position
        for number, parameter in enumerate(parameters)
        if parameter.default is None
        for position in (f"args.{number}", f"kwargs.{parameter.name}")
    }
    return [position for position in positions if position in by_default]


def _frozen(parent: Parent, program: Program) -> Iterator[tuple[str, Program]]:
    """Yields programs in which only the first input wants a gradient, all but the first do, and none does."""
    variables = [number for number, view in enumerate(program.views) if view.requires_grad]
    if program.steps[-1].op != GRADIENT_OP:
        return
    for chosen in (variables[1:], variables[:1]) if len(variables) > 1 else ():
        yield f"{parent.name(chosen)}=frozen", _without_gradients(program, chosen)
    yield "all=frozen", _without_gradients(program, variables)


def _without_gradients(program: Program, numbers: list[int]) -> Program:
    """The program without the gradients of these views. If no other is left, it has no backward at all."""
    views = tuple(replace(x, requires_grad=False) if n in numbers else x for n, x in enumerate(program.views))
    variables = Items(tuple(Input(number) for number, view in enumerate(views) if view.requires_grad))
    steps = tuple(
        replace(step, args=(step.args[0], variables, *step.args[2:])) if step.op == GRADIENT_OP else step
        for step in program.steps
        if variables.items or step.op != GRADIENT_OP
    )
    return replace(program, views=views, steps=steps)


def _with_program(draft: Draft, edited: Program) -> Draft:
    """The draft with the edited program, less the tensors that it no longer uses. Each has a buffer of its own."""
    used = sorted({x.view for step in edited.steps for x in step.references() if isinstance(x, Input)})
    blobs, buffers = [], []
    for buffer in (edited.buffers[number] for number in used):
        if buffer.data is not None:
            blobs.append(draft.blobs[buffer.data])
        buffers.append(replace(buffer, data=None if buffer.data is None else len(blobs) - 1))
    renumbered = {old: Input(new) for new, old in enumerate(used)}
    program = replace(
        edited,
        buffers=tuple(buffers),
        views=tuple(replace(edited.views[old], buffer=new) for new, old in enumerate(used)),
        steps=tuple(_with_inputs(step, renumbered) for step in edited.steps),
    )
    case = draft.case
    gone = views_by_position(case.op, case.programs[0]).keys() - views_by_position(case.op, program).keys()
    contract = case.contract and _without_positions(case.contract, gone)
    return Draft(replace(case, programs=(program,), contract=contract), blobs, draft.references)


def _with_inputs(step: Step, replacements: Mapping[int, Input | None]) -> Step:
    def visit(argument: Argument) -> Argument:
        if isinstance(argument, Items):
            return replace(argument, items=tuple(map(visit, argument.items)))
        if isinstance(argument, Fields):
            return replace(argument, fields={name: visit(item) for name, item in argument.fields.items()})
        return replacements.get(argument.view, argument) if isinstance(argument, Input) else argument

    return replace(step, args=tuple(map(visit, step.args)), kwargs={k: visit(item) for k, item in step.kwargs.items()})


def _without_positions(contract: Contract, gone: set[str]) -> Contract:
    described = {
        field: {position: value for position, value in getattr(contract, field).items() if position not in gone}
        for field in ("shapes", "indices", "contiguous", "ranges")
    }
    return replace(contract, **described, overwritten=tuple(x for x in contract.overwritten if x not in gone))
