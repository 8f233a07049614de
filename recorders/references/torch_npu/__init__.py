"""References for torch_npu's fused operators, with one module for each family.

`golden ops` shows each reference's docstring: a summary, then the optional paragraphs `Modes:` and `Refuses:`. A
reference rejects what every chip rejects. What only some chips take is left to its suite's `requires` and `dims`.

A reference with `intermediates="float32"` allows a 16-bit rounding only where it casts, so it casts wherever any of
CANN's kernels for the operator rounds. docs/reference/rounding.md lists those places, with their sources.
"""
