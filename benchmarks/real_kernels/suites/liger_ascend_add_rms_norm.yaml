op: liger.add_rms_norm
reference: formulas.py:add_rms_norm
kernel: liger_adapters.py:ascend_add_rms_norm
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$d], dtype: bfloat16, normal: [1, 0.5]}
      - 1e-6
      - 0.0
    grad: true
