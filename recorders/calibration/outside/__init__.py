"""Follows the parts of a user's reference that are written in NumPy or on Python numbers.

While a reference is traced, `Tensor.numpy()` and `Tensor.item()` hand it a `FollowedArray`, which does what NumPy would
with torch operators. The tracer sees those, so the reference gets the same budget as one written in torch. If values
reach code that cannot be followed, such as a C extension, the case goes to `analyses/untraced.py`.
"""
