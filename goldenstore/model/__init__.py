"""Plain data that every other package speaks in: cases, expectations, results. Nothing here imports torch."""
