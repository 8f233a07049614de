"""How much memory and how many cores this process may use. A container often allows far less than its host has."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from goldenstore.workers.threads import usable_cores

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def memory_limit() -> int:
    """The bytes of the host's memory, or of the tightest limit that a control group sets."""
    limits = (_words(folder / name) for folder in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([host, *(int(words[0]) for words in limits if words and words[0].isdecimal())])


def core_limit() -> int:
    """The cores that this process may run on, or fewer if a control group rations their time."""
    cores = usable_cores()
    for folder in _groups("cpu"):
        ration = _words(folder / "cpu.max") or _words(folder / "cpu.cfs_quota_us") + _words(
            folder / "cpu.cfs_period_us"
        )
        if len(ration) == 2 and all(word.isdecimal() for word in ration):  # No limit is written as "max" or as -1.
            cores = min(cores, math.ceil(int(ration[0]) / int(ration[1])))
    return cores


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in version 1 or 2 of that interface."""
    for line in _lines(_MEMBERSHIPS):
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, inside = _GROUPS / controllers, PurePosixPath(group.lstrip("/"))
            yield from (top / level for level in (inside, *inside.parents))


def _lines(path: Path) -> list[str]:
    """Empty for a file that is not there, as on a system without control groups or above a container's own group."""
    with contextlib.suppress(OSError):
        return path.read_text().splitlines()
    return []


def _words(path: Path) -> list[str]:
    return " ".join(_lines(path)).split()
