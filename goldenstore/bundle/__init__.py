"""Reads and writes bundles, the HDF5 files that hold recorded cases. Nothing here imports torch.

docs/reference/bundle-format.md specifies the format. `reader` and `writer` are the entry points. Beneath them,
`container` and `codec` handle the file's bytes, and `schema` handles its JSON.
"""

from goldenstore.bundle.layout import Entry, Manifest
from goldenstore.bundle.reader import Bundle
from goldenstore.bundle.writer import BundleWriter

__all__ = ["Bundle", "BundleWriter", "Entry", "Manifest"]
