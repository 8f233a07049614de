"""Lets a command take a URL where it takes a bundle, fetching no more than it needs."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from goldenstore.bundle import Bundle
from goldenstore.bundle.merging import merge
from goldenstore.model.progress import Transfer
from goldenstore.model.selection import inclusions, matcher
from goldenstore.remote.pull import pull
from goldenstore.remote.ranged import open_ranged
from goldenstore.remote.remote import Remote, is_remote


@contextlib.contextmanager
def open_anywhere(source: str, progress: Transfer | None = None) -> Iterator[Bundle]:
    """Opens the bundle at `source`, a path or a URL. `progress` is told of any download.

    A remote bundle is read by byte ranges if its server allows that. One that is pinned with `#sha256=` is fetched
    whole, because the hash covers the whole file.
    """
    if not is_remote(source):
        with Bundle(source) as bundle:
            yield bundle
        return
    remote = Remote(source)
    ranged = _open_ranged(remote)
    with tempfile.TemporaryDirectory(prefix="golden-") as folder:
        if ranged is None:
            pull(remote, Path(folder, "whole.h5"), progress)
        with ranged or Bundle(remote.name, Path(folder, "whole.h5").open("rb")) as bundle:
            yield bundle


@contextlib.contextmanager
def local_copies(
    sources: Sequence[str], patterns: Sequence[str], progress: Transfer | None = None
) -> Iterator[dict[str, str]]:
    """Yields a local path for each source, mapped to the name to report it under.

    Workers get these paths, and so never see a URL or its credentials. Downloads are removed when the block ends.

    Args:
        sources: Paths or URLs of bundles.
        patterns: The `-k` patterns. Where it can be done, only the cases that they select are fetched.
        progress: Is told of each whole download.
    """
    # Excluded cases are fetched too. Without them, a pattern that is one's whole id would match other cases.
    patterns = inclusions(patterns)
    names = {}
    with tempfile.TemporaryDirectory(prefix="golden-") as folder:
        for number, source in enumerate(dict.fromkeys(sources)):
            if not is_remote(source):
                names[source] = source
                continue
            remote, copy = Remote(source), Path(folder, f"{number}.h5")
            ranged = _open_ranged(remote) if patterns else None
            if ranged is None:
                pull(remote, copy, progress)
            else:
                with ranged:
                    merge([ranged], copy, matcher(patterns, (entry.id for entry in ranged.entries())), allow_empty=True)
            names[str(copy)] = remote.name + (f"#sha256={remote.pin}" if remote.pin else "")
        yield names


def _open_ranged(remote: Remote) -> Bundle | None:
    file = None if remote.pin else open_ranged(remote)
    return None if file is None else Bundle(remote.name, file)
