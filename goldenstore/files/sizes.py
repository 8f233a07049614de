"""Byte counts as people write them."""

import re

_UNITS = "KMGT"


def parse_size(text: str) -> int:
    """`4GiB` and `4G` count in 1024s, `4GB` in 1000s. Raises `ValueError`."""
    found = re.fullmatch(rf"(\d+(?:\.\d+)?) *(?:([{_UNITS}])(I?B)?|B)?", text.strip().upper())
    if not found:
        raise ValueError(f"'{text}' is not a size, such as 64MiB or 4GiB")
    power = _UNITS.index(found[2]) + 1 if found[2] else 0
    return int(float(found[1]) * (1000 if found[3] == "B" else 1024) ** power)


def format_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, len(_UNITS))
    return f"{size / 1024**power:.4g} {_UNITS[power - 1]}iB" if power else f"{size} B"
