"""The options of `golden record`."""

from dataclasses import dataclass, field

from goldenstore.recorders.drafting.draft import SourceOptions


@dataclass(frozen=True)
class RecordOptions:
    source: SourceOptions = field(default_factory=SourceOptions)
    patterns: tuple[str, ...] = ()
    max_case_bytes: int = 4 << 30
    imports: tuple[str, ...] = ()
    edges: bool = False
    jobs: int | None = 1
    """None starts as many workers as the work is worth, within the host's cores and memory."""
    timeout: float | None = None
    resume: bool = False
    fresh: bool = False
