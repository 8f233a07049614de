"""Reads a suite into one checked description for each case. docs/suites.md has the grammar."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from goldenstore.arguments import Constant
from goldenstore.case import Requirements
from goldenstore.dtypes import canonical_dtype, tensor_bytes
from goldenstore.errors import SourceError
from goldenstore.expectation import Raises
from goldenstore.recorders.suites.matrix import combinations
from goldenstore.recorders.suites.tensor_spec import (
    TensorSpec,
    is_tensor,
    read_dtype,
    read_flag,
    read_pair,
    read_tensor,
)
from goldenstore.settings import canonical_settings
from goldenstore.soc import FAMILIES, soc_family
from goldenstore.yaml_file import Section, load_yaml

SHARED_KEYS = ("op", "reference", "requires", "settings", "tags")
"""Keys that may also stand at the top of a suite, as the default for each of its cases."""
CASE_KEYS = ("name", *SHARED_KEYS, "matrix", "args", "kwargs", "forms", "agree", "grad", "edges", "raises")
FORMS = ("call", "out", "inplace")
VERSIONED = ("torch", "torch_npu", "cann", "driver")

_TAKE_A_DTYPE = ("torch.Tensor.to", "torch.Tensor.type", "torch.Tensor.view")


@dataclass(frozen=True)
class DrawnNumber:
    position: str
    low: float
    high: float


@dataclass(frozen=True)
class CaseSpec:
    id: str
    name: str
    op: str
    args: list[Any]
    kwargs: dict[str, Any]
    form: str
    agree: bool
    grad: str | None
    """What gradients are taken of: the `result`, or the `out` tensor."""
    edges: bool
    raises: Raises | None
    reference: str | None
    requires: Requirements
    settings: dict[str, bool | int | str]
    tags: tuple[str, ...]
    place: str = field(repr=False)
    """Where the operator is named. Moving a case does not change it, so this is no part of its recipe."""

    @property
    def tensors(self) -> list[TensorSpec]:
        return list(_tensors([self.args, self.kwargs]))

    @property
    def input_bytes(self) -> int:
        """A broadcast axis counts once."""
        return sum(
            tensor_bytes(x.dtype, [size for size, step in zip(x.layout.shape, x.layout.steps, strict=True) if step])
            for x in self.tensors
            if x.data
        )


def read_suite(path: Path) -> list[CaseSpec]:
    document = load_yaml(path)
    if not isinstance(document, Section):
        raise SourceError(f"{path}, line 1: a suite starts with 'cases:', followed by a list of cases")
    suite = document.with_keys(("cases", "anchors", *SHARED_KEYS))
    if not isinstance(suite.get("cases"), list) or not any(suite["cases"]):
        raise suite.error("cases", "a suite needs 'cases:', with at least one '- name: ...' under it")
    specs: dict[str, CaseSpec] = {}
    for written in filter(None, suite["cases"]):
        if not isinstance(written, Section):
            raise suite.error("cases", f"each case is a mapping with 'name', 'op' and 'args', not {written!r}")
        entry = written.with_keys(CASE_KEYS)
        for key in SHARED_KEYS:
            if key in suite and key not in entry:
                entry[key], entry.lines[key] = suite[key], suite.lines[key]
        for labels, expanded in combinations(entry):
            for spec in _read_case(expanded, labels, path):
                if specs.setdefault(spec.id, spec) is not spec:
                    raise entry.error("name", f"there are two cases {spec.id}; give each its own name or matrix value")
    return list(specs.values())


def _read_case(entry: Section, labels: list[str], path: Path) -> Iterator[CaseSpec]:
    name, op = _text(entry, "name"), _text(entry, "op")
    written_args, written_kwargs = entry.get("args") or [], entry.get("kwargs") or Section()
    if not isinstance(written_args, list):
        raise entry.error("args", "'args' is a list, with a '-' before each argument")
    if not isinstance(written_kwargs, Section):
        raise entry.error("kwargs", "'kwargs' maps names to arguments, as in {dim: 1}")
    args = [_argument(x, f"args.{number}", op in _TAKE_A_DTYPE) for number, x in enumerate(written_args)]
    kwargs = {str(key): _argument(x, f"kwargs.{key}", str(key).endswith("dtype")) for key, x in written_kwargs.items()}
    _check_buffers(entry, list(_tensors([args, kwargs])))
    for form in _forms(entry, args, kwargs):
        variant = [*labels, f"form={form}"] if "forms" in entry else labels
        yield CaseSpec(
            id=f"{path.stem}/{name}" + (f"[{','.join(variant)}]" if variant else ""),
            name=name,
            op=op,
            args=args,
            kwargs=kwargs,
            form=form,
            agree=read_flag(entry, "agree"),
            grad=_gradient_source(entry, kwargs),
            edges=read_flag(entry, "edges"),
            raises=_raises(entry),
            reference=_reference(entry, path),
            requires=_requirements(entry),
            settings=_settings(entry),
            tags=tuple(entry.words("tags")),
            place=entry.place("reference" if "reference" in entry else "op"),
        )


def _text(section: Section, key: str) -> str:
    value = section.get(key)
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise section.error(key, f"a case needs '{key}', as text")
    return str(value).strip()


def _mapping(entry: Section, key: str, example: str) -> Section:
    value = entry.get(key) or Section()
    if not isinstance(value, Section):
        raise entry.error(key, f"'{key}' is a mapping, such as {example}")
    return value


def _argument(value: Any, position: str, names_dtype: bool = False) -> Any:
    if isinstance(value, list):
        return [_argument(item, f"{position}.{number}") for number, item in enumerate(value)]
    if isinstance(value, Section):
        if is_tensor(value):
            return read_tensor(value, position)
        if list(value) == ["dtype"]:
            return Constant("dtype", read_dtype(value, "dtype"))
        if list(value) == ["draw"]:
            return DrawnNumber(position, *read_pair(value, "draw", "low, high"))
        return {str(key): _argument(item, f"{position}.{key}") for key, item in value.items()}
    if isinstance(value, str):
        dtype = canonical_dtype(value) if names_dtype or value.startswith("torch.") else None
        if dtype:
            return Constant("dtype", dtype)
        if value.startswith("torch.") and (value.endswith("_format") or "channels_last" in value):
            return Constant("memory_format", value.removeprefix("torch."))
    return value


def _tensors(argument: Any) -> Iterator[TensorSpec]:
    if isinstance(argument, TensorSpec):
        yield argument
    elif isinstance(argument, list | dict):
        for item in argument.values() if isinstance(argument, dict) else argument:
            yield from _tensors(item)


def _check_buffers(entry: Section, tensors: list[TensorSpec]) -> None:
    for name in {tensor.buffer for tensor in tensors} - {None}:
        sharing = [tensor for tensor in tensors if tensor.buffer == name]
        if len({(tensor.dtype, tensor.host) for tensor in sharing}) > 1:
            raise entry.error("args", f"the tensors on buffer '{name}' must agree in 'dtype' and 'host'")
        if not any(tensor.data for tensor in sharing):
            raise entry.error("args", f"no tensor on buffer '{name}' has data")


def _forms(entry: Section, args: list[Any], kwargs: dict[str, Any]) -> list[str]:
    forms = [word.lower().replace("-", "").replace("_", "") for word in entry.words("forms")] or ["call"]
    for form in forms:
        if form not in FORMS:
            raise entry.error("forms", f"unknown form '{form}'; the forms are {', '.join(FORMS)}")
    if "inplace" in forms and ("out" in kwargs or not (args and isinstance(args[0], TensorSpec))):
        raise entry.error("forms", "the inplace form needs a tensor as the first of 'args', and no 'out'")
    return forms


def _gradient_source(entry: Section, kwargs: dict[str, Any]) -> str | None:
    if entry.get("grad") != "out":
        return "result" if read_flag(entry, "grad") else None
    if not isinstance(kwargs.get("out"), TensorSpec):
        raise entry.error("grad", "'grad: out' needs a tensor as 'out' in 'kwargs'")
    return "out"


def _raises(entry: Section) -> Raises | None:
    if not entry.get("raises"):
        return None
    if isinstance(entry["raises"], str):
        return Raises(entry["raises"])
    raises = _mapping(entry, "raises", "{type: RuntimeError, match: some text}").with_keys(("type", "match"))
    return Raises(str(raises.get("type") or "Exception"), str(raises.get("match") or ""))


def _reference(entry: Section, suite: Path) -> str | None:
    if "reference" not in entry:
        return None
    location, _, function = _text(entry, "reference").rpartition(":")
    if not location:
        raise entry.error("reference", "'reference' has the form FILE.py:FUNC")
    if location.endswith(".py"):
        location = os.path.normpath(suite.absolute().parent / location.replace("\\", "/"))
    return f"{location}:{function}"


def _requirements(entry: Section) -> Requirements:
    section = _mapping(entry, "requires", "{soc: [Ascend910B]}").with_keys(("soc", "devices", *VERSIONED))
    families = []
    for name in section.words("soc"):
        family = soc_family(name)
        if family is None:
            raise section.error("soc", f"unknown SoC '{name}'; the families are {', '.join(FAMILIES)}")
        families.append(family)
    versions = {key: _minimum_version(section, key) for key in VERSIONED if key in section}
    return Requirements(tuple(families), versions, tuple(kind.lower() for kind in section.words("devices")))


def _minimum_version(section: Section, key: str) -> str:
    if isinstance(section[key], float):
        raise section.error(key, "put the version in quotes, since YAML reads 2.10 as the number 2.1")
    version = str(section[key]).removeprefix(">=").strip()
    try:
        Version(version)
    except InvalidVersion:
        raise section.error(key, f"'{section[key]}' is not a minimum version, such as \"2.1.0\"") from None
    return version


def _settings(entry: Section) -> dict[str, bool | int | str]:
    try:
        return canonical_settings(_mapping(entry, "settings", "{cube_math_type: USE_HF32}"))
    except ValueError as error:
        raise entry.error("settings", str(error)) from error
