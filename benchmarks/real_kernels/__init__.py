"""Runs suites against real Triton kernel libraries, before and after real fixes.

docs/explanation/real-kernels.md has the method and the figures.
"""
