"""Reads the YAML 1.2 files that people write, keeping each key's line for error messages."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import Reader
from ruamel.yaml.scanner import Scanner

from goldenstore.errors import SourceError
from goldenstore.files import limits
from goldenstore.files.yaml_size import count_values
from goldenstore.plugins import did_you_mean

_LOOKALIKES = {"\xa0": "no-break space", "\u3000": "full-width space", "\uff1a": "full-width colon"}


class Section(dict[Any, Any]):
    """A YAML mapping that knows where it was written.

    Args:
        file: The file's name, for messages.
        line: The line on which the mapping starts.
        lines: The line of each key.
    """

    def __init__(self, file: str = "", line: int = 1, lines: dict[Any, int] | None = None) -> None:
        super().__init__()
        self.file, self.line, self.lines = file, line, lines or {}

    def place(self, key: object = None) -> str:
        """The file and line of `key`, or of the mapping itself if it has no such key."""
        return f"{self.file}, line {self.lines.get(key, self.line)}"

    def error(self, key: object, message: str) -> SourceError:
        """The error to raise about `key`: its file and line, followed by `message`."""
        return SourceError(f"{self.place(key)}: {message}")

    def words(self, key: str) -> list[str]:
        """The value of `key` as a list of strings. A single value counts as a list of one, and none as empty."""
        value = self.get(key) or []
        return [str(word).strip() for word in (value if isinstance(value, list) else [value])]

    def names(self, key: str, canonical: Callable[[str], str] = str) -> list[str]:
        """Like `words`, but also splits at commas, so that `a, b` means the same as `[a, b]`.

        Args:
            key: The key to read.
            canonical: Gives a name's standard spelling, or raises `ValueError` for a name that it does not know.
        """
        try:
            return [canonical(name.strip()) for word in self.words(key) for name in word.split(",")]
        except ValueError as error:
            raise self.error(key, str(error)) from error

    def numbers(self, key: str, default: Any = None) -> Any:
        """The value of `key`, or else `default`, with any quoted numbers in it converted to numbers."""
        value = self.get(key, default)
        return list(map(_number, value)) if isinstance(value, list) else _number(value)

    def with_keys(self, known: Collection[str]) -> "Section":
        """A copy with its keys in lower case. Raises `SourceError` for a key that is repeated or not in `known`."""
        section = Section(self.file, self.line)
        for key, value in self.items():
            name = str(key).lower()
            if name not in known:
                hint = "; put a space after the colon" if ":" in name else did_you_mean(name, known)
                raise self.error(key, f"unknown key '{key}'" + (hint or f"; use {', '.join(known)}"))
            if name in section:
                raise self.error(key, f"'{name}' is given twice")
            section[name], section.lines[name] = value, self.lines.get(key, self.line)
        return section


def _number(value: Any) -> Any:
    for kind in (int, float) if isinstance(value, str) else ():
        with contextlib.suppress(ValueError):
            return kind(value)
    return value


class _Scanner(Scanner):
    """A scanner that refuses deeply nested brackets early."""

    def fetch_flow_collection_start(self, *args: Any, **kwargs: Any) -> None:
        # The scanner's look-ahead is quadratic in the depth, so it would stall before the parser could check the limit.
        if self.flow_level > limits.MAX_NESTING:
            raise RecursionError
        super().fetch_flow_collection_start(*args, **kwargs)


class _Constructor(SafeConstructor):
    """Builds a `Section` for each mapping, and leaves dates as text."""

    file = ""

    def construct_section(self, node: MappingNode) -> Iterator[Section]:
        section = Section(self.file, node.start_mark.line + 1)
        yield section
        section.update(self.construct_mapping(node))
        section.lines = {key.value: key.start_mark.line + 1 for key, _ in node.value if isinstance(key, ScalarNode)}


_Constructor.add_constructor("tag:yaml.org,2002:map", _Constructor.construct_section)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_str)


def load_yaml(path: Path) -> Any:
    """Reads the one document in the file at `path`, with a `Section` for each mapping. Raises `SourceError`."""
    return next(iter(load_documents(path, several=False)), None)


def load_documents(path: Path, several: bool = True) -> list[Any]:
    """Like `load_yaml`, but returns all the documents at `path`. Without `several`, a second one is an error."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner, yaml.Constructor = _Scanner, _Constructor
    yaml.composer.warn_double_anchors = False  # YAML lets each case define an anchor anew.
    try:
        if path.stat().st_size > limits.MAX_YAML_BYTES:
            raise SourceError(
                f"{path} is over the limit of {limits.MAX_YAML_BYTES >> 20} MiB for a YAML file; split it"
            )
        content = path.read_bytes()
        if count_values(Reader(content).buffer.removesuffix("\0"), limits.MAX_YAML_NODES) > limits.MAX_YAML_NODES:
            raise SourceError(f"{path} is over the limit of {limits.MAX_YAML_NODES:,} values for a YAML file; split it")
        roots = [root for root in yaml.compose_all(content) if not str(root.tag).endswith(":null")]
        if len(roots) > 1 and not several:
            line = roots[1].start_mark.line + 1
            raise SourceError(f"{path}, line {line}: a second document begins; remove the --- above, or split the file")
        if sum(_expanded_size(root, path, {}, 0) for root in roots) > limits.MAX_YAML_NODES:
            raise _too_many_values(str(path))
        yaml.constructor.file = str(path)
        return [yaml.constructor.construct_document(root) for root in roots]
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from error
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        hint = _hint(str(error.problem), content.splitlines()[max(mark.line - 1, 0) : mark.line + 1])
        raise SourceError(f"{path}, line {mark.line + 1}: not valid YAML: {error.problem}{start}{hint}") from error
    except YAMLError as error:
        raise SourceError(f"{path} is not UTF-8 text ({str(error).splitlines()[0]}); save it as UTF-8") from error
    except RecursionError as error:
        raise SourceError(f"{path} is nested over the limit of {limits.MAX_NESTING} levels") from error
    except (ValueError, TypeError, LookupError, AssertionError) as error:
        raise SourceError(f"{path}: a value cannot be read as its tag says: {error}") from error


def _hint(problem: str, lines: list[bytes]) -> str:
    """Advice for a syntax error whose cause is hard to see in an editor, such as a tab or a full-width colon."""
    if "'\\t'" in problem:
        return "; indent with spaces, not tabs"
    if "'`'" in problem:
        return "; remove the ``` lines of Markdown"
    found = (name for character, name in _LOOKALIKES.items() if any(character.encode() in line for line in lines))
    return next((f"; this line or the one before has a {name}, where YAML needs the plain one" for name in found), "")


def _expanded_size(node: Node, path: Path, sizes: dict[int, int], depth: int) -> int:
    """Counts nodes with aliases expanded, without expanding them."""
    if isinstance(node, ScalarNode):
        if str(node.tag).endswith(":int") and len(node.value) > limits.MAX_DIGITS:  # Python would refuse to print it.
            raise SourceError(f"{path}, line {node.start_mark.line + 1}: a number has over {limits.MAX_DIGITS} digits")
        return 1
    if id(node) not in sizes:
        place = f"{path}, line {node.start_mark.line + 1}"
        if depth > limits.MAX_NESTING:
            raise SourceError(f"{place}: nested over the limit of {limits.MAX_NESTING} levels")
        children = [part for pair in node.value for part in pair] if isinstance(node, MappingNode) else node.value
        sizes[id(node)] = 1 + sum(_expanded_size(child, path, sizes, depth + 1) for child in children)
        if sizes[id(node)] > limits.MAX_YAML_NODES:
            raise _too_many_values(place)
    return sizes[id(node)]


def _too_many_values(place: str) -> SourceError:
    return SourceError(f"{place}: over the limit of {limits.MAX_YAML_NODES:,} values, with any aliases expanded")
