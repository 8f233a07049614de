"""Reads what a torch-npu wheel declares, without installing it, and finds the calls that it would not take."""

import re
import zipfile
from dataclasses import dataclass
from typing import NamedTuple

import torch
from ruamel.yaml import YAML

from goldenstore.model.case import Requirements
from goldenstore.model.versions import at_least


class Call(NamedTuple):
    id: str
    op: str
    positional: int
    keywords: tuple[str, ...]
    requires: Requirements
    needs_gradient: bool = False


@dataclass
class Wheel:
    version: str
    cann: str
    schemas: dict[str, list[torch.FunctionSchema]]
    """The overloads of each of torch_npu's own operators."""
    stock: set[str]
    """The overloads of torch's operators that it has a kernel for, such as `mm.dtype`."""
    differentiable: set[str]
    atb: set[str]
    """The names of the operators that come from ATB. Their schemas are only in compiled code."""

    def admits(self, requires):
        """Whether a host with this wheel would run the case. torch and torch_npu share their version numbers."""
        own = {"cann": self.cann, "torch": self.version, "torch_npu": self.version}
        return all(at_least(own[part], minimum) for part, minimum in requires.versions.items() if part in own)


def read_wheel(path, version, cann):
    with zipfile.ZipFile(path) as archive:
        functions = archive.read("torch_npu/csrc/aten/npu_native_functions_by_codegen.yaml")
        autograd = archive.read("torch_npu/include/torch_npu/csrc/aten/VariableType.h").decode()
        atb = archive.read("torch_npu/op_plugin/atb/_atb_ops.py").decode()
    declared = YAML(typ="safe").load(functions)
    schemas = {}
    for entry in declared["custom"]:
        if "Dimname" not in entry["func"]:  # The newest torch has dropped that type, and cannot parse it.
            # torch_npu registers the two outputs of fused attention as one list.
            func = entry["func"].replace("Tensor(a!) attention_out, Tensor(b!) softmax_lse", "Tensor[] out")
            schema = torch._C.parse_schema(func)
            schemas.setdefault(schema.name, []).append(schema)
    stock = {(entry if isinstance(entry, str) else entry["func"]).partition("(")[0] for entry in declared["supported"]}
    differentiable = set(re.findall(r"(\w+)\(c10::DispatchKeySet", autograd))
    return Wheel(version, cann, schemas, stock, differentiable, set(re.findall(r"""['"](_?npu_\w+)['"]""", atb)))


def misfit(call, schema):
    """Why the call does not bind to the schema, or None if it does."""
    if call.positional > sum(not argument.kwarg_only for argument in schema.arguments):
        return f"takes fewer than {call.positional} positional arguments"
    remaining = schema.arguments[call.positional :]
    if unknown := set(call.keywords) - {argument.name for argument in remaining}:
        return f"has no argument {', '.join(sorted(unknown))}"
    missing = [one.name for one in remaining if one.name not in call.keywords and not one.has_default_value()]
    return f"needs the argument {', '.join(missing)}" if missing else None


def defaults_used(call, schema):
    return {one.name: one.default_value for one in schema.arguments[call.positional :] if one.name not in call.keywords}


def problems(call, wheels):
    """Yields what is wrong with the call on each wheel that its requirements admit. `wheels` run from old to new."""
    find = _fused_problem if call.op.startswith("torch_npu.") else _stock_problem
    for place, wheel in enumerate(wheels):
        if wheel.admits(call.requires) and (problem := find(call, wheel, wheels[place:])):
            yield f"{call.id}: on CANN {wheel.cann}, {call.op} {problem}"


def _fused_problem(call, wheel, from_this_on):
    name = call.op.removeprefix("torch_npu.")
    if name in wheel.atb:
        return None
    if name not in wheel.schemas:
        return "does not exist"
    fitting = [schema for schema in wheel.schemas[name] if not misfit(call, schema)]
    if not fitting:
        return misfit(call, wheel.schemas[name][0])
    # The references have the defaults of the newest wheel.
    newest = next((schema for schema in from_this_on[-1].schemas.get(name, ()) if not misfit(call, schema)), fitting[0])
    expected = defaults_used(call, newest)
    for argument, default in defaults_used(call, fitting[0]).items():
        if default != expected.get(argument, default):
            return f"has the default {argument}={default!r}, and later {expected[argument]!r}"
    # A wheel may also leave the derivative to an inner operator, so only one that a later wheel added is missed.
    added_later = name not in wheel.differentiable and any(name in later.differentiable for later in from_this_on)
    return "has no derivative" if call.needs_gradient and added_later else None


def _stock_problem(call, wheel, from_this_on):
    name = call.op.removeprefix("torch.")
    if not call.op.startswith("torch.") or not hasattr(torch.ops.aten, name):
        return None
    packet = getattr(torch.ops.aten, name)
    overloads = {
        f"{name}.{overload}".removesuffix(".default")
        for overload in packet.overloads()
        if not misfit(call, getattr(packet, overload)._schema)
    }
    # An operator that no wheel lists is made of others by torch itself.
    if overloads & from_this_on[-1].stock and not overloads & wheel.stock:
        return f"has no kernel for {', '.join(sorted(overloads))}"
    return None
