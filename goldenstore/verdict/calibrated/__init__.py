"""The default standard, `calibrated`, which holds each output to the tolerance that was derived when it was recorded.

A recorded output carries one rule (see `goldenstore.model.expectation`). `standard.py` picks the module that applies
it. `golden repro` copies this package into each reproduction, so it may import only the standard library, torch, NumPy
and golden's own modules that keep to the same limit.
"""
