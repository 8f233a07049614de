"""Tells from an operator's registered schemas whether this host's release of it takes a step's arguments.

Operators gain arguments from release to release, and each release words its refusal of an unknown one differently.
"""

import re
from collections.abc import Sequence

import torch

from goldenstore.model.case import Step

_DISPATCHED = re.compile(r"torch\.ops\.(?P<library>aten|npu|atb)\.(?P<name>\w+)(?:\.(?P<overload>\w+))?")
_OF_TORCH_NPU = re.compile(r"torch_npu\.(?:atb\.)?(?P<name>\w+)")


def lacking_argument(step: Step) -> str | None:
    """Says which argument keeps the step from fitting any overload of its operator.

    Returns None if an overload fits, or if the operator has no schema of its own, as `torch.add` has not.
    """
    misfits = [_misfits(step, schema.arguments) for op in step.op_names() for schema in _schemas(op)]
    nearest = min(misfits, key=len, default=[])
    return f"this host's {step.op} {nearest[0]}" if nearest else None


def _schemas(op: str) -> list[torch.FunctionSchema]:
    registered = torch._C._jit_get_schemas_for_operator
    if named := _OF_TORCH_NPU.fullmatch(op):
        return [*registered(f"npu::{named['name']}"), *registered(f"atb::{named['name']}")]
    if named := _DISPATCHED.fullmatch(op):
        schemas = registered(f"{named['library']}::{named['name']}")
        return [schema for schema in schemas if named["overload"] in (None, schema.overload_name or "default")]
    return []


def _misfits(step: Step, arguments: Sequence[torch.Argument]) -> list[str]:
    """Each way in which a call departs from one schema. Only names and positions count, and not types or values."""
    names = [argument.name for argument in arguments]
    positional = [argument.name for argument in arguments if not argument.kwarg_only]
    given = {*positional[: len(step.args)], *step.kwargs}
    misfits = [f"has no argument '{name}'" for name in step.kwargs if name not in names]
    if len(step.args) > len(positional):
        misfits.append(f"has no positional argument {len(positional) + 1}")
    required = [argument.name for argument in arguments if not argument.has_default_value()]
    return misfits + [f"has no default for the argument '{name}'" for name in required if name not in given]
