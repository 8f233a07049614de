"""Honest and faulty CPU kernels that put the verdict on trial. The tests and `benchmarks.verdicts` both run them."""
