"""Packs replay's own judge into `judge.zip`, which `repro.py` imports.

The archive holds the source of every module that the judge imports, directly or not, so a new rule or module gets there
by being imported. Only the imports are rewritten. The package gets another name, so that it cannot clash with an
installed golden, and libraries other than torch are replaced by the modules in `carried/stand_ins/`.
"""

import ast
import functools
import importlib.resources
import io
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

from goldenstore.verdict import BUILT_IN_STANDARDS

PACKAGE = "golden_judge"
"""What the package `goldenstore` is called in the archive."""
ENTRY = "goldenstore.triage.repro.carried.outcome"
WATCH = "goldenstore.replay.watching.watch"
"""The checks of a user's kernel, which a script needs beside the judge."""

_STAND_INS = "goldenstore.triage.repro.carried.stand_ins"
_LIBRARIES = "msgspec|numpy|xxhash"
_LEFT_OUT = r"goldenstore\.verdict\.diagnosis|goldenstore\.files\.yaml_file"
_REDIRECTIONS = {
    rf"import ({_LIBRARIES})\b": rf"from {_STAND_INS} import \2",
    rf"from ({_LIBRARIES})(?:\.structs)? import": rf"from {_STAND_INS}.\2 import",
    rf"from (?:{_LEFT_OUT}) import": f"from {_STAND_INS}.left_out import",
}
_ROOT = Path(str(importlib.resources.files("goldenstore")))


@functools.cache
def judge_archive() -> bytes:
    """The contents of `judge.zip`. It holds no dates and no folders of this host, so it is the same every time."""
    files = {}
    for module, source in judge_sources().items():
        path = PACKAGE / _file_of(module).relative_to(_ROOT)
        files[path] = renamed(source)
        for package in path.parents[:-1]:
            # A package that the judge only passes through is left empty, since its `__init__.py` may import anything.
            files.setdefault(package / "__init__.py", "")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, source in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(path.as_posix()), source, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def renamed(source: str) -> str:
    """The source with the archive's name for the package."""
    return re.sub(r"\bgoldenstore\b", PACKAGE, source)


def judge_sources() -> dict[str, str]:
    """The source of each module that goes into the archive. Raises `ImportError` if one needs another library."""
    sources: dict[str, str] = {}
    waiting = [ENTRY, WATCH, *(target.partition(":")[0] for target in BUILT_IN_STANDARDS.values())]
    while waiting:
        module = waiting.pop()
        if module in sources:
            continue
        source = _file_of(module).read_text(encoding="utf-8")
        for old, new in _REDIRECTIONS.items():
            source = re.sub(rf"(?m)^( *){old}", rf"\1{new}", source)
        sources[module] = source
        for imported in _imports(ast.parse(source)):
            library = imported.partition(".")[0]
            if library == "goldenstore":
                waiting.append(imported)
            elif library != "torch" and library not in sys.stdlib_module_names:
                raise ImportError(f"{module} is part of the judge and imports {imported}, which repro.py cannot have")
    return sources


def _file_of(module: str) -> Path:
    stem = _ROOT.joinpath(*module.split(".")[1:])
    return stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")


def _imports(node: ast.AST) -> Iterator[str]:
    """The modules that the code imports when it runs, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        for alias in node.names:
            inner = f"{module}.{alias.name}"
            yield inner if module.startswith("goldenstore") and _file_of(inner).is_file() else module
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child)
