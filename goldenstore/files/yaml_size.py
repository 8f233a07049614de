"""Counts the values in YAML text without parsing it, because the parser needs minutes for a file at the limit.

Every value but the outermost is an item of a list, or a key or value of a mapping, so it is enough to count the marks
that begin those. An alias counts as one value. Rare forms, such as `? key`, count for less than they hold, and are
left to the exact count that follows parsing.
"""

import re

_QUOTED = r""""[^"\\]*(?:\\[\s\S][^"\\]*)*(?:"|\\?\Z)|'[^']*(?:''[^']*)*(?:'|\Z)"""
_ANCHOR_AND_TAG = r"(?:[&!]\S*[ \t]*){0,2}"
_BLOCK_LINE = re.compile(
    rf"""
    (?P<document>---(?=\s)|\.\.\.(?=\s)|%.*)?
    (?P<indent>[ \t]*)
    (?P<dashes>(?:-(?=\s)[ \t]*){{0,64}})
    (?P<key>(?:[&!]\S*[ \t]+){{0,2}}(?:(?:{_QUOTED})[ \t]*|[^\s"'\[{{\#|>&!][^\n\#]*?):(?=\s))?
    [ \t]*{_ANCHOR_AND_TAG}
    (?:(?P<bracket>[\[{{])|(?:{_QUOTED}|(?P<text>[^\s\#]))?.*\n?)
    """,
    re.VERBOSE,
)
_FLOW_TOKEN = re.compile(
    rf"""
    (?P<comma>,)|(?P<opening>[\[{{])|(?P<closing>[\]}}])|(?P<colon>:(?=[\s,\[\]{{}}])|(?<=["']):)|(?P<comment>\#.*)
    |{_QUOTED}
    |[&!*][^\s,\[\]{{}}]*
    |\S[^,\[\]{{}}:\#]*(?:(?::(?![\s,\[\]{{}}])|(?<=\S)\#)[^,\[\]{{}}:\#]*)*
    """,
    re.VERBOSE,
)


def count_values(text: str, most: int) -> int:
    """The number of lists, mappings, keys and scalars in `text`. Counting stops once it is over `most`."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n") + "\n"
    count, position, parent_column, in_text = 1, 0, -1, False
    while count <= most and position < len(text):
        line = _BLOCK_LINE.match(text, position)
        assert line is not None  # Each part of the pattern is optional.
        document, indent, dashes, key, bracket, plain = line.groups()
        if document:
            parent_column, in_text = -1, False
        # Unquoted text, and that after | or >, goes on over all lines that are blank or indented past its parent.
        if in_text and (len(indent) > parent_column or text[line.end("indent")] == "\n"):
            position = text.index("\n", position) + 1
            continue
        if dashes:
            count, parent_column = count + dashes.count("-"), len(indent) + dashes.rindex("-")
        if key:
            count, parent_column = count + 2, len(indent) + len(dashes)
        position, in_text = line.end(), bool(plain)
        if bracket:
            inside, position = _count_in_brackets(text, position - 1, most - count)
            count += inside
    return count


def _count_in_brackets(text: str, start: int, most: int) -> tuple[int, int]:
    """The number of values within the bracket at `start`, and the position after the bracket that closes it."""
    count, entry_is_due = 0, False
    values_per_entry: list[int] = []  # One number for each bracket that is open.
    for token in _FLOW_TOKEN.finditer(text, start):
        kind = token.lastgroup
        if kind == "comma":
            entry_is_due = True
        elif kind == "closing":
            values_per_entry.pop()
            entry_is_due = False
        elif kind != "comment":
            if entry_is_due:
                count += values_per_entry[-1]
            entry_is_due = kind == "opening"
            if kind == "opening":
                values_per_entry.append(1 if token[0] == "[" else 2)
            elif kind == "colon" and values_per_entry[-1] == 1:  # The item of [key: value] is a mapping.
                count += 2
        if not values_per_entry or count > most:
            return count, token.end()
    return count, len(text)
