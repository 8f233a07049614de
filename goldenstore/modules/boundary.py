"""Names the tensors among a module's arguments and in its result, and exchanges them for others."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from goldenstore.modules.interception import Arguments, unwrapped

AFTER = " after the call"
"""Ends the name of the output that stands for an input which the module writes to."""
MASKED = -1e4
"""Models hide a score by adding any number from this down to minus infinity."""


def handed_name(child_key: str, input_name: str) -> str:
    """The name under which a module is judged for an input that it gives to one of its children."""
    return f"{child_key}({input_name})"


def named_arguments(module: Module, arguments: Arguments) -> dict[str, Any]:
    """Each argument under the name of its parameter, whether it was given by position or by keyword."""
    forward = inspect.getattr_static(type(unwrapped(module)), "forward")
    names = _positional_names(forward) if inspect.isfunction(forward) else []
    positional = {names[at] if at < len(names) else f"args.{at}": x for at, x in enumerate(arguments[0])}
    return positional | arguments[1]


@functools.cache
def _positional_names(forward: Callable[..., Any]) -> list[str]:
    parameters = list(inspect.signature(forward).parameters.values())[1:]
    return [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]


def tensors_in(tree: Any, name: str, but: Collection[int] = ()) -> dict[str, Tensor]:
    """The tensors in nested tuples, lists, dicts and dataclasses, leaving out containers whose ids are in `but`."""
    found: dict[str, Tensor] = {}
    _mapped(tree, name, found.setdefault, but)
    return found


def inputs_of(module: Module, arguments: Arguments) -> dict[str, Tensor]:
    return tensors_in(named_arguments(module, arguments), "")


def outputs_of(result: Any, arguments: Arguments) -> dict[str, Tensor]:
    """A list or dict that the module was given and hands back is its cache, and so is not among its outputs."""
    given = [*arguments[0], *arguments[1].values()]
    return tensors_in(result, "output", {id(x) for x in given if isinstance(x, list | dict)})


def with_inputs(module: Module, arguments: Arguments, new: Mapping[str, Tensor]) -> Arguments:
    changed = [(name, _mapped(x, name, new.get)) for name, x in named_arguments(module, arguments).items()]
    count = len(arguments[0])
    return tuple(x for _, x in changed[:count]), dict(changed[count:])


def with_outputs(result: Any, new: Mapping[str, Tensor]) -> Any:
    return _mapped(result, "output", new.get)


def _mapped(tree: Any, name: str, change: Callable[[str, Tensor], Any], but: Collection[int] = ()) -> Any:
    """Applies `change` to each tensor and its name. Only the containers in which something changes are copied."""
    if isinstance(tree, Tensor):
        return change(name, tree) if tree.layout == torch.strided and not tree.is_quantized else tree
    if id(tree) in but:
        return tree
    parts: dict[Any, Any]
    if isinstance(tree, dict):
        parts = dict(tree.items())
    elif isinstance(tree, tuple | list):
        parts = dict(enumerate(tree))
    elif dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        parts = {field.name: getattr(tree, field.name, None) for field in dataclasses.fields(tree)}
    else:
        return tree
    new = {key: _mapped(part, f"{name}.{key}" if name else str(key), change, but) for key, part in parts.items()}
    changed = {key: part for key, part in new.items() if part is not parts[key]}
    if not changed:
        return tree
    if isinstance(tree, tuple):
        return tuple_like(tree, list(new.values()))
    rebuilt = copy.copy(tree)
    for key, part in changed.items():
        if isinstance(rebuilt, dict | list):
            rebuilt[key] = part
        else:
            object.__setattr__(rebuilt, key, part)  # A frozen dataclass refuses plain assignment.
    return rebuilt


def tuple_like(original: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    """A tuple of the same class, which may be a named one."""
    return type(original)(*items) if hasattr(original, "_fields") else type(original)(items)


def is_additive_mask(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and bool(((tensor == 0) | (tensor <= MASKED)).all())
