op: liger.geglu
reference: formulas.py:geglu
kernel: liger_adapters.py:ascend_geglu
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 2]}
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
    grad: true
