"""Reduces a failing case to the smallest one that fails in the same way.

`search` tries one simplification after another. `candidates` builds each smaller case, `reference` computes its
expected outputs on the CPU, and `bench` replays it on the device.
"""
