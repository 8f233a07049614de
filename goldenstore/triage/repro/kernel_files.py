"""Finds the files of `--kernel` and `--import`, and the files that those import, for copying into a reproduction."""

import ast
from collections.abc import Iterator
from pathlib import Path

from goldenstore.errors import UsageError


class KernelFiles:
    """Collects the copies. Each is named as Python imports it, so no name reveals the original's folder."""

    def __init__(self) -> None:
        self.copies: dict[str, bytes] = {}
        """What goes into kernels/, by its path there."""
        self.loaded: list[str] = []
        """Those of the copies that the script loads itself. The others are imported by these."""

    def importing(self, location: str) -> str:
        """The expression that imports `FILE.py` or `MODULE`."""
        if location.endswith(".py"):
            path = Path(location).resolve()
            if not path.is_file():
                raise UsageError(f"{location}: no such file")
            root, files = path.parent, [path]
        else:
            root = Path.cwd()
            files = list(_files_of(root, location.split(".")))
            # The module is installed, so the script imports it and needs no copy.
            if not files:
                return f"__import__({location!r}, fromlist=['*'])"
        for name, content in _with_imported(root, files).items():
            if self.copies.setdefault(name, content) != content:
                raise UsageError(f"two different files are called {name}; rename one, so that both can be copied")
        self.loaded.append(files[-1].relative_to(root).as_posix())
        return f"load({self.loaded[-1]!r}, originals)"


def _files_of(root: Path, module: list[str]) -> Iterator[Path]:
    """The files under `root` that Python runs to import a module: each package's `__init__.py`, then the module."""
    for length in range(1, len(module) + 1):
        stem = root.joinpath(*module[:length])
        yield from filter(Path.is_file, (stem / "__init__.py", Path(f"{stem}.py")))


def _with_imported(root: Path, waiting: list[Path]) -> dict[str, bytes]:
    """The files, and those under `root` that they import, directly or not."""
    files, waiting = {}, list(waiting)
    while waiting:
        file = waiting.pop().relative_to(root)
        if file.as_posix() in files:
            continue
        source = files[file.as_posix()] = (root / file).read_bytes()
        try:
            tree = ast.parse(source)
        except SyntaxError as error:
            raise UsageError(f"cannot import {root / file}: {error}") from error
        for module in _imported(tree, list(file.parent.parts)):
            waiting += _files_of(root, module)
    return files


def _imported(tree: ast.AST, package: list[str]) -> Iterator[list[str]]:
    """The parts of each dotted name that the code may import. `package` is where relative imports start."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*start, *module, alias.name] for alias in node.names)
