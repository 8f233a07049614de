"""Runs suites against real Triton kernel libraries, before and after real fixes. See docs/explanation/real-kernels.md."""
