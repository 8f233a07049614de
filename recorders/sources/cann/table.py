"""The operator map: which call each of CANN's operators becomes. Users extend it with files of the same form."""

import ast
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from goldenstore.errors import SourceError
from goldenstore.files.yaml_file import Section, load_yaml
from goldenstore.recorders.sources.cann.expressions import check_expression

_BUILT_IN = ("aclnn.yaml", "kernels.yaml")
_SECTIONS = ("operators", "equivalents")


@dataclass(frozen=True)
class Entry:
    """One line of a map. It is kept as text, so that it is cheap to send to a worker and can be part of a recipe."""

    parameters: str
    expression: str
    is_equivalent: bool
    """The call computes the same function, but torch_npu runs it on another of CANN's operators."""


@dataclass(frozen=True)
class Signature:
    names: tuple[str, ...]
    defaults: dict[str, object]
    takes_any_attribute: bool


@functools.cache
def signature_of(parameters: str) -> Signature:
    """Reads the text between an entry's brackets. Raises `SyntaxError` or `ValueError` if it is no parameter list."""
    function = ast.parse(f"lambda {parameters}: 0", mode="eval").body
    if not isinstance(function, ast.Lambda) or function.args.vararg or function.args.kwonlyargs:
        raise ValueError("write the parameters as in: name(x, alpha=1)")
    names = tuple(parameter.arg for parameter in function.args.args)
    defaults = dict(zip(reversed(names), map(ast.literal_eval, reversed(function.args.defaults)), strict=False))
    return Signature(names, defaults, function.args.kwarg is not None)


def operator_map(own_files: Sequence[Path]) -> dict[str, Entry]:
    """The entries by operator. A user's file replaces built-in entries, and a later file an earlier one's."""
    entries = dict(_built_in())
    for path in own_files:
        entries |= _read(path, path.read_bytes())
    return entries


@functools.cache
def _built_in() -> dict[str, Entry]:
    return {name: entry for file in _BUILT_IN for name, entry in _read(Path(__file__).with_name(file), b"").items()}


@functools.lru_cache(maxsize=16)
def _read(path: Path, content: bytes) -> dict[str, Entry]:
    """A file's entries. `content` only keys the cache, so that a folder of case files parses each map once."""
    document = load_yaml(path)
    if not isinstance(document, Section):
        raise SourceError(f"{path} is not an operator map, which starts with 'operators:'")
    document = document.with_keys(_SECTIONS)
    entries: dict[str, Entry] = {}
    for title, section in document.items():
        if not isinstance(section, Section):
            raise document.error(title, "write one entry on each line, as in: aclnnAbs(self): torch.abs(self)")
        for key, expression in section.items():
            names, bracket, parameters = str(key).strip().partition("(")
            entry = Entry(parameters.removesuffix(")"), str(expression).strip(), title == "equivalents")
            try:
                if not bracket or not parameters.endswith(")"):
                    raise ValueError(f"give the operator's parameters, as in: {names}(x, alpha=1)")
                check_expression(entry.expression, signature_of(entry.parameters).names)
            except (SyntaxError, ValueError, RecursionError) as error:
                raise section.error(key, str(getattr(error, "msg", error))) from error
            for name in map(str.strip, names.split("|")):
                if entries.setdefault(name, entry) is not entry:
                    raise section.error(key, f"{name} is given twice")
    return entries
