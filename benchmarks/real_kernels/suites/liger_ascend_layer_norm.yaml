op: liger.layer_norm
reference: formulas.py:layer_norm
kernel: liger_adapters.py:ascend_layer_norm
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: true
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$d], dtype: bfloat16, normal: [1, 0.5]}
      - {shape: [$d], dtype: bfloat16, normal: [0, 1]}
      - 1e-6
    grad: true
