"""Runs ATB's operations on a device. The steps' form is defined in recorders/references/atb/kernels.py."""
