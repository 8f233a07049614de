"""Runs the selected cases in worker processes, so that each gets exactly one result even if a kernel crashes."""
