"""The user's own files, which a reproduction takes along."""

import ast
import hashlib
import os
from pathlib import Path

from goldenstore.errors import UsageError


class KernelFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self.copies: dict[str, bytes] = {}
        """What goes into kernels/, by file name."""

    def importing(self, location: str) -> str:
        """The expression that imports `FILE.py` or `MODULE`."""
        path = Path(location if location.endswith(".py") else f"{location}.py")
        if not path.is_file():
            if location.endswith(".py"):
                raise UsageError(f"{location}: no such file")
            return f"__import__({location!r}, fromlist=['*'])"
        files = _with_neighbours(path.resolve())
        for name, content in files.items():
            if self.copies.setdefault(name, content) != content:
                raise UsageError(f"two different files are called {name}; rename one, so that both can be copied")
        digests = {name: hashlib.sha256(content).hexdigest()[:16] for name, content in files.items()}
        return f"load({path.resolve().stem!r}, {digests!r}, {os.path.relpath(path.resolve().parent, self._folder)!r})"


def _with_neighbours(path: Path) -> dict[str, bytes]:
    """A file, and the files beside it that it imports, directly or not."""
    files, waiting = {}, [path]
    while waiting:
        file = waiting.pop()
        if file.name in files or not file.is_file():
            continue
        files[file.name] = file.read_bytes()
        try:
            nodes = list(ast.walk(ast.parse(files[file.name])))
        except SyntaxError as error:
            raise UsageError(f"cannot import {file}: {error}") from error
        modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
        waiting += [path.with_name(f"{module}.py") for module in modules]
    return files
