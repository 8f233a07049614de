"""Detects whether an output that people go on to edit, an ATB case file or a `golden repro` script, has been changed.

Each such output gets a receipt: a line for each file, with the command that wrote it and a hash of what it wrote. A
script carries its receipt as its last lines. ATB's case files cannot hold a comment, so theirs is a hidden file beside
them.
"""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import xxhash

from goldenstore.files.atomic import is_stream, real_path, replacing

_LINE = re.compile(rb'^# golden (\w+) wrote ([0-9a-f]{16}) as (".*")\n', re.MULTILINE)


def keep_receipt(path: Path, command: str) -> None:
    """Notes that `command` has just written the case file at `path`."""
    if not is_stream(path):
        with replacing(_receipt_path(path)) as temporary:
            temporary.write_bytes(_line(command, real_path(path).name, path.read_bytes()))


def has_receipt(path: Path) -> bool:
    """Whether the case file at `path` has a receipt, be it current or not."""
    return _receipt_path(path).is_file()


def command_on_receipt(path: Path) -> str:
    """The command that wrote the case file at `path`. Empty if it has no receipt, or has been changed since."""
    found = _LINE.match(_receipt_path(path).read_bytes()) if has_receipt(path) else None
    return found[1].decode() if found and found[2] == _hash(path.read_bytes()) else ""


def with_receipt(name: str, script: bytes, companions: Mapping[str, bytes]) -> bytes:
    """Returns a script with its receipt appended.

    Args:
        name: The script's file name.
        script: Its content.
        companions: The content of each file that is written with it, by its path from the script's folder.
    """
    return script + b"".join(_line("repro", *file) for file in {name: script, **companions}.items())


def not_on_receipt(script: Path, companions: Iterable[str]) -> list[Path]:
    """The existing files, among `script` and its `companions`, that are not as `golden repro` left them.

    `companions` are paths from the script's folder.
    """
    text = script.read_bytes() if script.is_file() else b""
    lines = {found[0] for found in _LINE.finditer(text)}
    changed = []
    for name in (script.name, *companions):
        path = script.parent / name
        if path.exists():
            content = _LINE.sub(b"", text) if path == script else path.read_bytes()
            if content and _line("repro", name, content) not in lines:
                changed.append(path)
    return changed


def _receipt_path(path: Path) -> Path:
    real = real_path(path)
    return real.with_name(f".{real.name}.golden")


def _line(command: str, name: str, content: bytes) -> bytes:
    return b"# golden %s wrote %s as %s\n" % (command.encode(), _hash(content), json.dumps(name).encode())


def _hash(content: bytes) -> bytes:
    return xxhash.xxh3_64_hexdigest(content).encode()
