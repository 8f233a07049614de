"""Names that the judge imports from parts of golden which have no say in a verdict."""

from typing import Any

# These read the file of `--widen`. A reproduction holds the entries that were read.
Section = load_yaml = None


def examine(*_arguments: Any, **_keywords: Any) -> None:
    """Adds no diagnosis to a failure. The script's header already quotes the one that replay made."""
