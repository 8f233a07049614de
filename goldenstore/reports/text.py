"""Small helpers for the text of reports: escaping what came from users, and counting nouns."""


def printable(text: str) -> str:
    """Spells out control characters, which could otherwise rewrite a terminal."""
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 group" or "1,200 groups"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
