"""Parses and formats byte counts as people write them, such as `64MiB`."""

import re

_UNITS = "KMGT"


def parse_size(text: str) -> int:
    """The number of bytes in `text`. `4GiB` and `4G` count in 1024s, `4GB` in 1000s. Raises `ValueError`."""
    found = re.fullmatch(rf"(\d+(?:\.\d+)?) *(?:([{_UNITS}])(I?B)?|B)?", text.strip().upper())
    if not found:
        raise ValueError(f"'{text}' is not a size, such as 64MiB or 4GiB")
    power = _UNITS.index(found[2]) + 1 if found[2] else 0
    return int(float(found[1]) * (1000 if found[3] == "B" else 1024) ** power)


def format_size(size: int) -> str:
    """`size` bytes in binary units, to four digits: 1536 gives `1.5 KiB`."""
    power = min(max(size.bit_length() - 1, 0) // 10, len(_UNITS))
    return f"{size / 1024**power:.4g} {_UNITS[power - 1]}iB" if power else f"{size} B"
