op: liger.swiglu
reference: formulas.py:swiglu
kernel: liger_adapters.py:ascend_swiglu
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], dtype: float16, normal: [0, 2]}
      - {shape: [$rows, $d], dtype: float16, normal: [0, 1]}
      - 1.0
      - 1.0
    grad: true
