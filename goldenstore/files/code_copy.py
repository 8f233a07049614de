"""The user's Python files, copied for a host that does not have them."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

_VARIABLE = "_GOLDEN_CODE_COPY"


def on_this_host(location: str) -> Path:
    """Where a path that the user wrote lies: in the copy, if this worker was started under one."""
    root, _, typed_in = os.environ.get(_VARIABLE, "").partition(os.pathsep)
    return Path(root + os.path.normpath(Path(typed_in, location))) if root else Path(location)


@dataclass(frozen=True)
class CodeCopy:
    typed_in: Path
    """The folder that relative paths start from."""
    files: dict[Path, bytes]

    @classmethod
    def of(cls, locations: Iterable[str]) -> "CodeCopy":
        """Each `FILE.py` or module of the current folder, with the neighbours that it could import."""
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
        """Workers that are started meanwhile load the user's code from under `root`."""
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
