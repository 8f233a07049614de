"""Supervised worker processes, so that a crash or a hang costs one task."""

from goldenstore.workers.pool import Done, Gone, Lost, Pool, Ready, Sent
from goldenstore.workers.serve import Handler, Retire

__all__ = ["Done", "Gone", "Handler", "Lost", "Pool", "Ready", "Retire", "Sent"]
