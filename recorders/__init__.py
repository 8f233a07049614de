"""Everything that turns a description of operator calls into a bundle.

- `sources` reads suites, ATB case files, dumps and other inputs as plans: cases that are named but not yet built.
- `capture` makes plans from the calls of a running program.
- `drafting` helps a source to build a draft: a case that has its inputs, but no expected values yet.
- `references` computes on the CPU the operators that torch can run only on a device.
- `calibration` works out the tolerance of each output.
- `edges` derives edge cases from a case.
- `pipeline` runs these steps in worker processes and writes the bundle.
"""
