"""Keeps other people's text as text."""


def printable(text: str) -> str:
    """Spells out control characters, which could otherwise rewrite a terminal."""
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)
