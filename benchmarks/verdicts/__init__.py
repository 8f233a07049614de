"""Honest and faulty kernels, judged by every standard. Run `python -m benchmarks.verdicts`."""
