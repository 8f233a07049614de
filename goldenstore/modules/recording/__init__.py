"""Turns the module calls of a program on the CPU into cases.

`observer` notes every call inside one outermost call, with a `snapshot` of the state that it started from. Each call is
then run again: by `own_arithmetic` to calibrate what the module itself computes, and by `dithered_runs` to measure the
honest error of the module with its children. `cases` puts those together, and `recorder` writes them.
Meanwhile the tensors wait on disk, in a `spill`.
"""
