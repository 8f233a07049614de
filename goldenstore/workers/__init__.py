"""Runs kernels and references in supervised child processes, so that a crash or a hang costs only one task.

Most callers use `Pool`, which feeds tasks to `WorkerProcess`es and replaces those that it loses. `serve` is the code
that runs inside a worker. `supervision` holds what the pool shares with the two supervisors that schedule differently:
a group of ranks, which lives and dies together, and the process that is `forked` for a test file.

Three other child processes exchange no messages with golden, and use `subprocess` directly. A captured program must
keep the user's terminal and signals. A repro script must be proved to run without golden. The search for an error's
pattern is one call in a bare interpreter.
"""

from goldenstore.workers.pool import Done, Gone, Lost, Pool, Ready, Sent
from goldenstore.workers.serve import Handler, Retire

__all__ = ["Done", "Gone", "Handler", "Lost", "Pool", "Ready", "Retire", "Sent"]
