"""Reads which kernel a suite names for each of its operators. Nothing is imported, and no bundle holds the names."""

from pathlib import Path

from goldenstore.recorders.sources.suites.grammar import read_entries, read_function, read_text
from goldenstore.recorders.sources.suites.matrix import combinations


def suite_kernels(path: Path) -> dict[str, str]:
    """Returns `FILE.py:FUNC` or `MODULE:FUNC` for each operator that has a `kernel`. Raises `SourceError`."""
    kernels: dict[str, str] = {}
    for written in read_entries(path):
        for combination in combinations(written) if "kernel" in written else ():
            entry = combination.entry
            op, kernel = read_text(entry, "op"), read_function(entry, "kernel", path)
            if kernel and kernels.setdefault(op, kernel) != kernel:
                raise entry.error("kernel", f"{op} already has another kernel; give each kernel an 'op' of its own")
    return kernels
