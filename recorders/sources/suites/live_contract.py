"""Reads a contract that a Python program gives, in a suite's words, for a call on tensors that it already has."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from goldenstore.errors import SourceError, UsageError
from goldenstore.files.yaml_file import Section
from goldenstore.model.contract import UPSTREAM, Contract, IndexRule
from goldenstore.model.size_formulas import names_in
from goldenstore.recorders.drafting.valid_indices import is_valid
from goldenstore.recorders.drafting.value_ranges import is_within
from goldenstore.recorders.sources.suites.contract_keys import (
    TENSOR_CONTRACT_KEYS,
    formula_value,
    overwrites_upstream,
    read_contiguity,
    read_dims,
    read_edges,
    read_flag,
    read_range,
    read_rule,
)


class _Written(Section):
    """A mapping from a Python program. Its errors name the place by its keys, since it has no file and line."""

    def error(self, key: object, message: str) -> SourceError:
        return SourceError(f"{self.file}: {message}")

    def with_keys(self, known: Any) -> Section:
        section = _Written(self.file)
        section.update(super().with_keys(known))
        return section


def contract_of_call(
    written: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
) -> Contract | None:
    """Returns the contract of a call, or None if `written` states nothing. Raises `UsageError` if it does not fit.

    Args:
        written: Any of `dims`, `edges` and `upstream` as in a suite, and `args` and `kwargs`, which describe the
            arguments in their own order. A tensor is described by its shape, or by a mapping of `shape`, `indices`,
            `lengths`, `overwritten`, `contiguous` and `within`. An integer is described by a formula, and None says
            nothing.
        args: The call's positional arguments, from which a name that states no `size` takes it.
        kwargs: The call's keyword arguments.
    """
    try:
        entry = _sections(written, "contract").with_keys(("dims", "args", "kwargs", "upstream", "edges"))
        described = [
            *_paired(entry.get("args"), list(args), "args", entry),
            *_paired(entry.get("kwargs"), dict(kwargs or {}), "kwargs", entry),
        ]
        contract = _read(entry, described)
    except SourceError as error:
        raise UsageError(str(error)) from None
    return None if contract == Contract() else contract


def _sections(value: Any, place: str) -> Any:
    if isinstance(value, Mapping):
        section = _Written(place)
        section.update((key, _sections(item, f"{place}.{key}")) for key, item in value.items())
        return section
    if isinstance(value, list | tuple | set):
        return [_sections(item, f"{place}.{number}") for number, item in enumerate(value)]
    return value


def _paired(written: Any, live: Any, position: str, entry: Section) -> Iterator[tuple[str, Any, Any]]:
    """Yields the position, description and value of each tensor and integer that is described."""
    if written is None:
        return
    if isinstance(live, torch.Tensor) and isinstance(written, list | Section):
        section = written if isinstance(written, Section) else _sections({"shape": written}, f"contract.{position}")
        yield position, section.with_keys(("shape", *TENSOR_CONTRACT_KEYS)), live
    elif isinstance(live, list | tuple) and isinstance(written, list) and len(written) <= len(live):
        for number, (own, item) in enumerate(zip(written, live, strict=False)):
            yield from _paired(own, item, f"{position}.{number}", entry)
    elif isinstance(live, dict) and isinstance(written, Section) and written.keys() <= live.keys():
        for key, own in written.items():
            yield from _paired(own, live[key], f"{position}.{key}", entry)
    elif type(live) is int and isinstance(written, str):
        yield position, written, live
    else:
        raise entry.error(None, f"the description of {position} does not fit what the call has there: {written!r}")


def _read(entry: Section, described: list[tuple[str, Any, Any]]) -> Contract:
    tensors = [(at, own, live) for at, own, live in described if isinstance(own, Section)]
    integers = {at: own for at, own, _ in described if isinstance(own, str)}
    uses = [(at, own, live) for at, own, live in described if at in integers]
    shapes: dict[str, tuple[str | None, ...]] = {}
    for position, section, tensor in tensors:
        axes = section.get("shape", [None] * tensor.ndim)
        if not isinstance(axes, list) or len(axes) != tensor.ndim:
            raise section.error("shape", f"the tensor has the shape {list(tensor.shape)}, which {axes} does not fit")
        uses += [(position, str(axis), size) for axis, size in zip(axes, tensor.shape, strict=True) if axis is not None]
        if any(isinstance(axis, str) for axis in axes) and position.split(".")[:2] != ["kwargs", "out"]:
            shapes[position] = tuple(axis if isinstance(axis, str) else None for axis in axes)

    seen = {formula.strip()[1:]: size for _, formula, size in reversed(uses) if formula.strip().startswith("$")}
    dims = read_dims(entry, seen)
    sizes = {name: dim.size for name, dim in dims.items()}
    for position, formula, size in uses:
        if (value := formula_value(formula, sizes, entry, None)) != size:
            raise entry.error(None, f"{formula} is {value}, but {position} has {size} in its place")

    rules: dict[str, IndexRule] = {}
    ranges = {}
    for position, section, tensor in tensors:
        dtype = str(tensor.dtype).removeprefix("torch.")
        if limits := read_range(section, dtype):
            if not is_within(tensor, limits):
                raise section.error("within", "the tensor's own values are outside this range")
            ranges[position] = limits
        if rule := read_rule(section, dtype):
            if not is_valid(rule, tensor.cpu().long().numpy(), formula_value(rule.bound, sizes, section, None)):
                raise section.error(None, "the tensor's own values break this rule")
            rules[position] = rule
    formulas = [formula for _, formula, _ in uses] + [rule.bound for rule in rules.values()]
    if unused := dims.keys() - {name for formula in formulas for name in names_in(formula)}:
        raise entry.error("dims", f"no entry of 'args' or 'kwargs' uses ${min(unused)}")
    overwritten = [position for position, section, _ in tensors if read_flag(section, "overwritten")]
    overwritten += [UPSTREAM] * overwrites_upstream(entry)
    contiguous = {position: extent for position, section, _ in tensors if (extent := read_contiguity(section))}
    return Contract(dims, shapes, integers, rules, tuple(overwritten), read_edges(entry)[1], contiguous, ranges)
