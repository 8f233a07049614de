"""References for torch_npu's fused operators, with one module for each family.

`golden ops` shows each reference's docstring: a summary, then the optional paragraphs `Modes:` and `Refuses:`. Where
chips differ, the limits are those of Atlas A2 and A3.

A reference casts an intermediate value to the input's dtype wherever a correct kernel may round it. Calibration sees
that cast, and widens the tolerance by its rounding error.
"""
