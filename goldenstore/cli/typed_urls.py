"""Keeps the credentials of a URL out of a message that repeats what the user typed."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from goldenstore.remote.remote import without_credentials

_PARTS = re.compile(r"://(?:(?P<user>[^?]*|[^/]*)@)?[^?]*(?P<query>\?[^#]+)?", re.DOTALL)


def hide_urls(message: str, typed: Iterable[str]) -> str:
    """Drops the user, password and query of each URL in the message.

    Searching the message for URLs is not enough: a password may hold a space or a quotation mark, and a message may
    quote only a piece of a URL. So the secrets are also taken from the `typed` words of the command line, and removed
    wherever they appear: as typed, as `repr` escapes them, or as `Path` normalises them.
    """
    for found in filter(None, map(_PARTS.search, typed)):
        user, query = found["user"], found["query"]
        for secret in filter(None, [user and f"{user}@", query]):
            for spelling in (secret, repr(secret)[1:-1], str(PurePosixPath(secret))):
                message = re.sub(re.escape(spelling), "", message, flags=re.IGNORECASE)
        if user and (password := user.partition(":")[2]):
            message = re.sub(rf"(?<!\w){re.escape(password)}@", "", message, flags=re.IGNORECASE)
    return without_credentials(message)
