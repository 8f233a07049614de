"""Copies the user's Python files, such as kernels and references, to a cluster node that does not have them."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

_VARIABLE = "_GOLDEN_CODE_COPY"


def on_this_host(location: str) -> Path:
    """Where to find `location`, a path as the user wrote it. Within `CodeCopy.unpacked`, that is in the copy."""
    root, _, typed_in = os.environ.get(_VARIABLE, "").partition(os.pathsep)
    return Path(root + os.path.normpath(Path(typed_in, location))) if root else Path(location)


@dataclass(frozen=True)
class CodeCopy:
    """The content of the user's files by absolute path, in a form that can be sent to another host."""

    typed_in: Path
    """The folder that relative paths start from."""
    files: dict[Path, bytes]

    @classmethod
    def of(cls, locations: Iterable[str]) -> "CodeCopy":
        """Reads the code at `locations`, each a `FILE.py` or the name of a module in the current folder.

        The Python files beside a file, or within a package, are included because the code may import them.
        """
        files: dict[Path, Path] = {}
        for location in set(filter(None, locations)):
            top = location.partition(".")[0]
            named = Path(os.path.normpath(Path.cwd() / (location if location.endswith(".py") else f"{top}.py")))
            if named.is_file():
                files.update({named.with_name(file.name): file for file in named.resolve().parent.glob("*.py")})
                files[named] = named
            elif not location.endswith(".py"):
                files.update({file: file for file in (Path.cwd() / top).rglob("*.py")})
        readable = {path: file for path, file in files.items() if file.is_file() and os.access(file, os.R_OK)}
        return cls(Path.cwd(), {path: file.read_bytes() for path, file in readable.items()})

    @contextlib.contextmanager
    def unpacked(self, root: Path) -> Iterator[None]:
        """Writes the files under `root`. Workers that start within the block load the user's code from there."""
        for path, content in self.files.items():
            copy = Path(f"{root}{path}")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
        os.environ[_VARIABLE] = f"{root}{os.pathsep}{self.typed_in}"
        # Ray puts the driver's folder on the path, where this host may have older files of the same names.
        searched, sys.path = sys.path, [folder for folder in sys.path if Path(folder) != self.typed_in]
        try:
            yield
        finally:
            sys.path = searched
            del os.environ[_VARIABLE]
