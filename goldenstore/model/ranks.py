"""Names the tensors of a case that runs on several ranks, in findings, variants and exported files alike."""

RANK_PREFIX_PATTERN = r"(?:rank\d+\.)?"
"""A regular expression that matches whatever `rank_prefix` returns."""


def rank_prefix(rank: int, ranks: int) -> str:
    """What goes before the name of one rank's tensor, as in `rank1.input.0`. It is empty if `ranks` is 1."""
    return f"rank{rank}." if ranks > 1 else ""
