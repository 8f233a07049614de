"""References for torch_npu's fused operators, one family a file.

`golden ops` shows each docstring: a summary, then the optional paragraphs `Modes:` and `Refuses:`. Where chips differ,
the limits are those of Atlas A2 and A3. An intermediate value is cast to the input's dtype wherever a correct kernel
may round it, which is how the recorder learns to allow for that rounding.
"""
