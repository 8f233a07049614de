"""Extracts from a test's graph the program that computes one compared tensor."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from goldenstore.errors import Unsupported
from goldenstore.execution.trees import mapped
from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import GRADIENT_OP
from goldenstore.recorders.drafting.operator_names import short_name
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.sources.torch_npu_tests import roles
from goldenstore.recorders.sources.torch_npu_tests.graph import Given, Made, Node, Use

MOST_STEPS = 1000


class Slice(NamedTuple):
    builder: ProgramBuilder
    target: Input | Output | None


def without_trimmings(use: Use, is_subject: Callable[[Node], bool]) -> Use:
    """The result as the operator gave it, before the test fetched, cast or reshaped it.

    The comparison repeats one cast and any change of shape, so those need no steps.
    """
    converted = False
    while (node := use.node) and node is not use.after and short_name(node.op) in roles.NEUTRAL:
        inner = node.uses()[0]
        bits = short_name(node.op) == "view" and not all(isinstance(x, Use | int | tuple | list) for x in node.args)
        needed = not node.on_host and (is_subject(node) or inner.node is None)
        if needed or bits or node.unknown or "dtype" in node.kwargs.keys() - ({"dtype"} if node.op == roles.TO else ()):
            break
        if converted and node.converts:
            break
        converted |= node.converts
        use = inner
    return use


def cut(nodes: Sequence[Node], target: Use | None) -> Slice:
    """Builds a program of the nodes. Only the step that made `target` is compared or, with no target, the last step."""
    if len(nodes) > MOST_STEPS:
        raise Unsupported(f"the result depends on more than {MOST_STEPS} calls")
    builder = ProgramBuilder()
    steps: dict[Node, int] = {}
    differentiates = any(node.op == GRADIENT_OP for node in nodes)

    def argument(value: Any) -> Any:
        if not isinstance(value, Use):
            return value
        source = value.source
        if isinstance(source, Made):
            return Output(steps[source.node], source.leaf)
        return given(source)

    def given(source: Given) -> Input:
        tensor = source.tensor.requires_grad_(differentiates and source.requires_grad)
        return builder.tensor(tensor, source.format, source.host)

    named = nodes[-1] if target is None else target.source.node if isinstance(target.source, Made) else None
    for node in nodes:
        name = None if node is not named else "grad" if node.op == GRADIENT_OP else "output"
        steps[node] = builder.step(node.op, mapped(node.args, argument), mapped(node.kwargs, argument), name).step
    found = None if target is None else argument(target)
    return Slice(builder, Output(found.step, found.leaf or 0) if isinstance(found, Output) else found)
