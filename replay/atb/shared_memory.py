"""Keeps each group of ranks apart from all others in ATB's shared memory.

ATB's ranks find each other through a block of shared memory with a fixed name. Ranks that are killed leave that block
behind, and the next group would take the dead group's address from it. Two replays on one host would meet there too.
"""

import contextlib
import uuid
from collections.abc import Iterator
from pathlib import Path

SEMAPHORES = Path("/dev/shm")


@contextlib.contextmanager
def own_shared_memory() -> Iterator[dict[str, str]]:
    """Gives the environment variables for the workers of one group. They must have stopped before the block ends."""
    suffix = f"golden{uuid.uuid4().hex[:16]}"
    try:
        yield {"ATB_SHARE_MEMORY_NAME_SUFFIX": suffix}
    finally:
        # The block's semaphore has the same name, and no later group will use or remove it.
        for semaphore in SEMAPHORES.glob(f"sem.*{suffix}"):
            semaphore.unlink(missing_ok=True)
