"""An imitation of the `torch_npu` package, for test files to import on a host without an NPU.

Installing it patches torch, NumPy and unittest for the rest of the process.
"""
