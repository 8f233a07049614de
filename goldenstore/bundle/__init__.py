"""The bundle format, which docs/reference/bundle-format.md specifies. Nothing here imports torch."""

from goldenstore.bundle.layout import Entry, Manifest
from goldenstore.bundle.reader import Bundle
from goldenstore.bundle.writer import BundleWriter

__all__ = ["Bundle", "BundleWriter", "Entry", "Manifest"]
