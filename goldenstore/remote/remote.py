"""Parses a bundle's URL and connects to its store, keeping credentials out of messages and reports."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

from goldenstore.errors import GoldenError, TransferError, UsageError
from goldenstore.remote.s3 import open_s3

SCHEMES = ("file", "http", "https", "s3")

_URL = re.compile(r"[A-Za-z][\w+.-]*://")
# Matches `user:password@`. The scheme may end in one slash, because `Path` collapses two. A password may hold a slash,
# so `host:8080/` is told from one by its digits.
_USER = re.compile(r"(\w://?)(?:[^/:\[\s]*:(?!\d+/)[^@\s]*@(?:[^/\s]*@)?|[^/?\s]*@)")
_QUERY = re.compile(r"(\w:/[^?\s]*)\?[^\s#'\"]*?(?=:?(?:[\s#'\"]|$))")
_SHA256 = re.compile(r"[0-9a-f]{64}")
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SILENCE_SECONDS = 60


def is_remote(source: str) -> bool:
    """Whether `source` is a URL. A local path with a `#sha256=` pin counts too, since it has to be checked."""
    return bool(_URL.match(source)) or "#sha256=" in source


def without_credentials(text: str) -> str:
    """Removes the user, password and query from each URL in `text`. Presigned links keep their token in the query."""
    return _QUERY.sub(r"\1", _USER.sub(r"\1", text))


def _without_keys(text: str) -> str:
    for secret in filter(None, map(os.environ.get, _SECRET_VARIABLES)):
        text = re.sub(rf"(?<![\w/]){re.escape(secret)}(?![\w/])", "***", text)
    return text


class Remote:
    """A file behind a URL. Of its attributes only `name`, which has no credentials, may reach a message or a report.

    Args:
        source: A URL or a path. It may end in a pin, `#sha256=` and the hash that the file must have.

    Attributes:
        pin: That hash, or None.
        files: The fsspec file system.
        path: The file's path within `files`.
    """

    def __init__(self, source: str) -> None:
        self._url, pinned, pin = source.partition("#sha256=")
        self.name = without_credentials(self._url) if _URL.match(self._url) else self._url
        self.pin = pin.lower() if pinned else None
        if self.pin is not None and not _SHA256.fullmatch(self.pin):
            raise UsageError(f"{self.name}: '#sha256=' takes the 64 hexadecimal digits that `sha256sum` prints")
        self.scheme = self._url.partition("://")[0].lower() if _URL.match(self._url) else "file"
        if self.scheme not in SCHEMES:
            self._require_plugin()
        user = _USER.search(self._url) if self.scheme != "file" else None
        # In these two cases a client would mistake part of the secret for the host or bucket, and quote it in errors.
        if user and self.scheme == "s3":
            raise UsageError(
                f"{self.name}: give the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL"
            )
        if user and set(user[0].partition("://")[2]) & set("/?#"):
            raise UsageError(f"{self.name}: in the password, write / as %2F, ? as %3F and # as %23")
        with self.errors_named("reach"):
            self.files, self.path = self._connect()

    @property
    def file_name(self) -> str:
        return PurePosixPath(unquote(urlsplit(self.name).path) if self.is_http else self.name).name

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def checksum_path(self) -> str:
        """The path within `files` of the `.sha256` file beside this one."""
        location, mark, query = self.path.partition("?") if self.is_http else (self.path, "", "")
        return f"{location}.sha256{mark}{query}"

    def published_checksum(self) -> str | None:
        """The SHA-256 in the file beside this one, if there is such a file."""
        with self.errors_named("read the checksum of"):
            try:
                with self.files.open(self.checksum_path, block_size=0 if self.is_http else None) as file:
                    words = file.read(1024).decode("utf-8-sig", "replace").lower().split()
            except (FileNotFoundError, PermissionError) as error:
                # Stores answer "forbidden" for what is absent, and for what a presigned link does not cover.
                if not self.is_http or _http_status(error) in (401, 403, 404, 410):
                    return None
                raise
        if not words or not _SHA256.fullmatch(words[0]):
            raise TransferError(
                f"{self.name}.sha256 does not start with a SHA-256; push the bundle again, or pin it with #sha256="
            )
        return words[0]

    def open_stream(self) -> BinaryIO:
        """Opens the file for reading from start to end, without range requests."""
        return self.files.open(self.path, block_size=0)

    @contextlib.contextmanager
    def errors_named(self, verb: str) -> Iterator[None]:
        """Turns any client error within the block into a `TransferError` that has no credentials in it.

        `verb` completes the message, as in "cannot read URL".
        """
        try:
            yield
        except GoldenError:
            raise
        except Exception as error:  # Each store's client has its own errors, whose texts hold the whole URL.
            explained = _without_keys(without_credentials(self._explained(error)))
            raise TransferError(f"cannot {verb} {self.name}: {explained}") from None

    def _explained(self, error: BaseException) -> str:
        status = _http_status(error)
        if isinstance(error, ImportError) and self.scheme == "s3":
            return "S3 needs the extra, as in pip install '.[s3]'"
        if type(error).__name__ == "NoCredentialsError":
            return "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL for a store other than AWS"
        if status not in (None, 404):
            return f"the server answered with status {status}"
        if isinstance(error, FileNotFoundError):
            # fsspec reports any HTTP failure as a missing file.
            unreachable = self.is_http and status is None and error.__cause__
            return str(error.__cause__) if unreachable else "no such file or bucket"
        return str(error) or type(error).__name__

    def _connect(self) -> tuple[Any, str]:
        """The fsspec file system, and the path within it."""
        if self.scheme == "s3":
            return open_s3(self._url)
        import fsspec

        settings = {}
        if self.is_http:
            import aiohttp

            patience = aiohttp.ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
            # Byte ranges count in the file as stored, so it must not be compressed on the way.
            settings = {
                "client_kwargs": {"timeout": patience, "trust_env": True},
                "headers": {"Accept-Encoding": "identity"},
            }
        # fsspec leaves the %20 of a file URL as it is.
        location = unquote(self._url) if self._url.startswith("file://") else self._url
        files, path = fsspec.url_to_fs(location, skip_instance_cache=True, **settings)
        return files, path

    def _require_plugin(self) -> None:
        import fsspec

        if self.scheme not in fsspec.available_protocols():
            raise UsageError(f"{self.name}: unknown kind of URL; use a path or one of {', '.join(SCHEMES)}")


def _http_status(error: BaseException) -> int | None:
    return getattr(error, "status", None) or getattr(error.__cause__, "status", None)
