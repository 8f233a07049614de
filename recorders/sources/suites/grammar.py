"""Reads a suite into one checked description for each case. docs/reference/suites.md has the grammar."""

import builtins
import contextlib
import difflib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from goldenstore.errors import SourceError
from goldenstore.execution.trees import found_in
from goldenstore.files import limits
from goldenstore.files.yaml_file import Section, load_yaml
from goldenstore.model.case import Requirements
from goldenstore.model.contract import UPSTREAM, Contract
from goldenstore.model.device_kinds import known_kind
from goldenstore.model.dtypes import canonical_dtype, tensor_bytes
from goldenstore.model.expectation import Raises
from goldenstore.model.settings import canonical_settings
from goldenstore.model.soc import known_family
from goldenstore.model.versions import PARTS, read_bounds
from goldenstore.recorders.sources.suites.arguments import read_arguments
from goldenstore.recorders.sources.suites.contract_keys import (
    overwrites_upstream,
    read_dims,
    read_edges,
    read_flag,
    read_mapping,
)
from goldenstore.recorders.sources.suites.expected import Expected, read_expected
from goldenstore.recorders.sources.suites.matrix import Combination, combinations, count_combinations
from goldenstore.recorders.sources.suites.named_sizes import NamedSizes
from goldenstore.recorders.sources.suites.ranks import RANK_KEYS, Ranks, read_ranks
from goldenstore.recorders.sources.suites.tensor_spec import TensorSpec

SHARED_KEYS = ("op", "reference", "kernel", "intermediates", "dims", "edges", "requires", "settings", "tags")
"""Keys that may also stand at the top of a suite, as the default for each of its cases."""
CASE_KEYS = (
    "name",
    *SHARED_KEYS,
    "matrix",
    "args",
    "kwargs",
    "forms",
    "agree",
    "grad",
    "upstream",
    "raises",
    "expected",
    *RANK_KEYS,
)
FORMS = ("call", "out", "inplace")
INTERMEDIATES = ("any", "float32")


@dataclass(frozen=True)
class CaseSpec:
    """The description of one case, after its matrix has been expanded and one of its forms chosen."""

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
    contract: Contract | None
    raises: Raises | None
    expected: tuple[Expected, ...]
    reference: str | None
    intermediates: str
    """`float32` if the kernel may round to 16 bits only where the reference casts, and otherwise `any`."""
    requires: Requirements
    settings: dict[str, bool | int | str]
    tags: tuple[str, ...]
    ranks: Ranks | None
    """Set if the case runs on several ranks."""
    place: str = field(repr=False)
    """The file and line that name the operator, for error messages.

    It is left out of `repr`, which identifies the case's recipe, because moving a case within its file does not change
    the case.
    """

    @property
    def tensors(self) -> list[TensorSpec]:
        return found_in([self.args, self.kwargs, self.ranks.arguments if self.ranks else []], TensorSpec)

    @property
    def input_bytes(self) -> int:
        return sum(tensor_bytes(x.dtype, x.layout.stored_shape) for x in self._stated_tensors if x.data)

    @property
    def files(self) -> list[str]:
        """The files that the case takes tensors from, by their paths from the suite's folder."""
        return list(dict.fromkeys(x.parameters[0].name for x in self._stated_tensors if x.data == "file"))

    @property
    def _stated_tensors(self) -> list[TensorSpec]:
        return [*self.tensors, *(one.tensor for one in self.expected)]


def read_suite(path: Path, file_id: str = "") -> list[CaseSpec]:
    """Returns every case of a suite. Their ids start with `file_id` or, by default, the file's name."""
    return expand_entries(read_entries(path), path, file_id)


def read_entries(path: Path) -> list[Section]:
    """A suite's cases as they are written, with the file's defaults filled in and no matrix expanded."""
    document = load_yaml(path)
    if not isinstance(document, Section):
        raise SourceError(f"{path}, line 1: a suite starts with 'cases:', followed by a list of cases")
    for key in document:
        if key in CASE_KEYS and key not in SHARED_KEYS:
            raise document.error(key, f"'{key}' is a key of one case; indent it under a '- name: ...' of 'cases:'")
    suite = document.with_keys(("cases", "anchors", *SHARED_KEYS))
    if not isinstance(suite.get("cases"), list) or not any(suite["cases"]):
        raise suite.error("cases", "a suite needs 'cases:', with at least one '- name: ...' under it")
    entries = []
    for written in filter(None, suite["cases"]):
        if not isinstance(written, Section):
            raise suite.error("cases", f"each case is a mapping with 'name', 'op' and 'args', not {written!r}")
        entry = written.with_keys(CASE_KEYS)
        names_another_op = "op" in suite and entry.get("op", suite["op"]) != suite["op"]
        for key in SHARED_KEYS:
            if key in suite and key not in entry and not (key in ("reference", "kernel") and names_another_op):
                entry[key], entry.lines[key] = suite[key], suite.lines[key]
        entries.append(entry)
    if (count := count_cases(entries)) > limits.MAX_CASES:
        raise suite.error("cases", f"{count:,} cases are over the limit of {limits.MAX_CASES:,} in a bundle")
    return entries


def count_cases(entries: list[Section]) -> int:
    """Returns a lower bound on the number of cases, without expanding any matrix.

    It is exact unless a matrix variable chooses the forms, which then count as one.
    """

    def forms(entry: Section) -> int:
        written = entry.get("forms")
        words = written if isinstance(written, list) else re.split(r"[,\s]+", str(written))
        return len({_form_name(str(word)) for word in words}.intersection(FORMS)) or 1

    return sum(count_combinations(entry) * forms(entry) for entry in entries)


def expand_entries(entries: list[Section], path: Path, file_id: str) -> list[CaseSpec]:
    """Returns a case for each matrix combination and form of each entry, and refuses two with the same id."""
    specs: dict[str, CaseSpec] = {}
    for entry in entries:
        for combination in combinations(entry):
            for spec in _read_case(combination, path, file_id or path.stem):
                if specs.setdefault(spec.id, spec) is not spec:
                    raise entry.error("name", f"there are two cases {spec.id}; give each its own name or matrix value")
    return list(specs.values())


def _read_case(combination: Combination, path: Path, file_id: str) -> Iterator[CaseSpec]:
    entry, labels = combination.entry, combination.labels
    sizes = NamedSizes(read_dims(entry), combination.sizes)
    for key in ("args", "kwargs"):
        entry[key] = sizes.resolved(entry.get(key), combination.named[key], key, entry, key)
    if "expected" in entry:
        entry["expected"] = sizes.resolved_outside_call(entry, combination.named["expected"], "expected")
    name, op = read_text(entry, "name"), read_text(entry, "op")
    args, kwargs = read_arguments(entry, op)
    tensors = found_in([args, kwargs], TensorSpec)
    ranks = read_ranks(entry, [args, kwargs])
    _check_buffers(entry, tensors + found_in(ranks.arguments if ranks else [], TensorSpec))
    forms = _forms(entry, args, kwargs)
    _check_effects(entry, forms, kwargs, tensors)
    read_function(entry, "kernel", path)  # Only `--kernels-from` uses it, but a mistake in it is reported here too.
    edges, skipped = read_edges(entry)
    overwritten = [tensor.position for tensor in tensors if tensor.overwritten]
    contract = replace(
        sizes.contract(tensors),
        overwritten=(*overwritten, *[UPSTREAM] * overwrites_upstream(entry)),
        skip=skipped,
        contiguous={tensor.position: tensor.contiguous for tensor in tensors if tensor.contiguous},
        ranges={tensor.position: tensor.within for tensor in tensors if tensor.within},
    )
    expected = read_expected(entry)
    for form in forms:
        variant = [*labels, f"form={form}"] if "forms" in entry else labels
        yield CaseSpec(
            id=f"{file_id}/{name}" + (f"[{','.join(variant)}]" if variant else ""),
            name=name,
            op=op,
            args=args,
            kwargs=kwargs,
            form=form,
            agree=read_flag(entry, "agree"),
            grad=_gradient_source(entry, kwargs),
            edges=edges,
            contract=None if contract == Contract() else contract,
            raises=_raises(entry),
            expected=expected,
            reference=read_function(entry, "reference", path),
            intermediates=_intermediates(entry),
            requires=_requirements(entry),
            settings=_settings(entry),
            tags=tuple(entry.words("tags")),
            ranks=ranks,
            place=entry.place("reference" if "reference" in entry else "op"),
        )


def read_text(section: Section, key: str) -> str:
    value = section.get(key)
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise section.error(key, f"a case needs '{key}', as text")
    return " ".join(str(value).split())


def _check_buffers(entry: Section, tensors: list[TensorSpec]) -> None:
    for name in {tensor.buffer for tensor in tensors} - {None}:
        sharing = [tensor for tensor in tensors if tensor.buffer == name]
        if len({(tensor.dtype, tensor.host) for tensor in sharing}) > 1:
            raise entry.error("args", f"the tensors on buffer '{name}' must agree in 'dtype' and 'host'")
        if not any(tensor.data for tensor in sharing):
            raise entry.error("args", f"no tensor on buffer '{name}' has data")


def _form_name(word: str) -> str:
    return re.sub("[-_]", "", word.lower())


def _forms(entry: Section, args: list[Any], kwargs: dict[str, Any]) -> list[str]:
    forms = [_form_name(word) for word in entry.names("forms")] or ["call"]
    for form in forms:
        if form not in FORMS:
            raise entry.error("forms", f"unknown form '{form}'; the forms are {', '.join(FORMS)}")
    if "inplace" in forms and ("out" in kwargs or not (args and isinstance(args[0], TensorSpec))):
        raise entry.error("forms", "the inplace form needs a tensor as the first of 'args', and no 'out'")
    return list(dict.fromkeys(forms))


def _check_effects(entry: Section, forms: list[str], kwargs: dict[str, Any], tensors: list[TensorSpec]) -> None:
    """Refuses a key that would have no effect, since its writer would believe in a check that is never made."""
    if read_flag(entry, "agree") and "out" not in forms and "out" not in kwargs:
        raise entry.error("agree", "'agree' compares the out form with the plain call; add 'out' to 'forms'")
    if _gradient_source(entry, kwargs) and "call" not in forms:
        raise entry.error("grad", "gradients are taken of the call form alone; add 'call' to 'forms'")
    if "upstream" in entry and not _gradient_source(entry, kwargs):
        raise entry.error("upstream", "'upstream' describes the gradients of the results; add 'grad: true'")
    if "grad" not in entry and any(tensor.grad for tensor in tensors):
        raise entry.error("args", "a tensor's 'grad' only chooses among the inputs; add 'grad: true' to the case")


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
        kind, match = entry["raises"], ""
    else:
        raises = read_mapping(entry, "raises", "{type: RuntimeError, match: some text}").with_keys(("type", "match"))
        kind, match = str(raises.get("type") or "Exception"), str(raises.get("match") or "")
    # A device may raise exceptions of its own, so an unknown name counts as a typo only if it is very close to one of
    # Python's.
    nearest = difflib.get_close_matches(kind, [name for name in dir(builtins) if name.endswith("Error")], 1, 0.9)
    if nearest and nearest != [kind]:
        raise entry.error("raises", f"unknown exception '{kind}'; did you mean '{nearest[0]}'?")
    return Raises(kind, match)


def read_function(entry: Section, key: str, suite: Path) -> str | None:
    """Returns the `FILE.py:FUNC` or `MODULE:FUNC` under `key`, with the path of a file made absolute."""
    if entry.get(key) is None:
        return None
    written = re.fullmatch(r"(.*[^:\s])\s*::?\s*(\w+(?:\.\w+)*)", str(entry[key]).strip())
    if not written:
        raise entry.error(key, f"'{key}' has the form FILE.py:FUNC or MODULE:FUNC")
    location, function = written.groups()
    if location.endswith(".py"):
        location = os.path.normpath(suite.absolute().parent / location.replace("\\", "/"))
    return f"{location}:{function}"


def _intermediates(entry: Section) -> str:
    written = entry.get("intermediates")
    word = "any" if written is None else str(written).strip().lower()
    if word != "any" and canonical_dtype(word) != "float32":
        raise entry.error("intermediates", f"'intermediates' is {' or '.join(INTERMEDIATES)}, not '{written}'")
    return "any" if word == "any" else "float32"


def _requirements(entry: Section) -> Requirements:
    section = read_mapping(entry, "requires", "{soc: [Ascend910B]}").with_keys(("soc", "devices", *PARTS))
    families = section.names("soc", known_family)
    versions = {key: _minimum_version(section, key) for key in PARTS if key in section}
    return Requirements(tuple(families), versions, tuple(section.names("devices", known_kind)))


def _minimum_version(section: Section, key: str) -> str:
    if isinstance(section[key], float):
        raise section.error(key, "put the version in quotes, since YAML reads 2.10 as the number 2.1")
    with contextlib.suppress(ValueError):
        (bound,) = read_bounds(str(section[key]), ">=")
        if bound.relation == ">=":
            return bound.version
    raise section.error(key, f"'{section[key]}' is not a minimum version, such as \"2.1.0\"")


def _settings(entry: Section) -> dict[str, bool | int | str]:
    try:
        return canonical_settings(read_mapping(entry, "settings", "{cube_math_type: USE_HF32}"))
    except ValueError as error:
        raise entry.error("settings", str(error)) from error
