"""Kernels written after the rule was settled."""
