"""Text for a terminal or a file, other people's included."""


def printable(text: str) -> str:
    """Spells out control characters, which could otherwise rewrite a terminal."""
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
