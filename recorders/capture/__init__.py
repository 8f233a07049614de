"""Records the operator calls of a running program.

There are two ways in: `block` is `goldenstore.capture`, and `launch` with `entry` serves `golden capture`. Either way,
`observer` sees each call, `collector` decides whether to keep it, and its inputs are saved in the `spool`, a temporary
folder. When the program has ended, `recording` passes those calls to the pipeline, which computes the expected values
on the CPU. With `--outputs`, `outputs` also saves what the device returned, and `provenance` follows each tensor from
its producer to its consumers.
"""
