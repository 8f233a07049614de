"""Works out which command wrote an existing bundle, and so which commands may replace it."""

import re
from collections.abc import Sequence
from pathlib import Path

from goldenstore.bundle import Bundle
from goldenstore.bundle.container import Damaged
from goldenstore.errors import BundleError

_MAY_REPLACE_UNNAMED = ("record", "capture", "pull")
"""The commands that may replace a bundle whose manifest does not say which command wrote it."""
_HEADER_BYTES = 4096
_OUR_NAMES = re.compile(rb"golden_format|(?:data[1248]|listing|cases)_hashes")
"""Names that identify a damaged bundle. Which of them lie in its first bytes depends on how many datasets it has."""


def bundle_origin(path: Path, made_from: Sequence[Bundle]) -> list[str]:
    """The commands that may replace the bundle, with its likeliest writer first. Empty for any other file.

    Args:
        path: The existing file.
        made_from: The bundles that the new output is made from, if any.
    """
    try:
        with Bundle(path) as bundle:
            command = bundle.manifest.command
            if not command:
                return [*_evident_commands(bundle, made_from), *_MAY_REPLACE_UNNAMED]
    except Damaged:
        # The remedy for a cut or damaged bundle is to record or fetch it again. Other programs' files get cut too.
        with path.open("rb") as file:
            return list(_MAY_REPLACE_UNNAMED) if _OUR_NAMES.search(file.read(_HEADER_BYTES)) else []
    except BundleError:
        return []
    # A pulled bundle is an exact copy, so it names the command that made the original.
    is_like_the_pulled = all(other.manifest.command in (command, "") for other in made_from)
    return [command, "pull"] if is_like_the_pulled else [command]


def _evident_commands(bundle: Bundle, made_from: Sequence[Bundle]) -> list[str]:
    """Infers the writer of a format-1 bundle from its content, since its manifest does not name the command."""
    environment = bundle.manifest.environment
    # A replay notes its standard, and so does `shrink`. A recording notes the version of NumPy.
    if "standard" in environment and "numpy" not in environment:
        if all("failure" in bundle.read(number).case.notes for number in range(len(bundle))):
            return ["replay"]
        return ["shrink"] if len(bundle) == 1 else []
    return ["merge"] if _is_merged(bundle, made_from) else []


def _is_merged(bundle: Bundle, parts: Sequence[Bundle]) -> bool:
    """Whether a format-1 bundle came from `merge`.

    It did if it lists several seeds or versions, or if it holds what `parts` hold together and no single part does.
    """
    environment, sources = bundle.manifest.environment, set(bundle.manifest.sources)
    if any(", " in environment.get(key, "") for key in ("seeds", "golden", "torch", "numpy", "python", "platform")):
        return True
    if not parts or sources != {source for part in parts for source in part.manifest.sources}:
        return False
    if all(set(part.manifest.sources) != sources for part in parts):
        return True
    ids, *ids_of_parts = ({entry.id for entry in one.entries()} for one in (bundle, *parts))
    return ids == set().union(*ids_of_parts) and ids not in ids_of_parts
