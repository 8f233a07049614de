op: liger.layer_norm
reference: formulas.py:layer_norm
kernel: liger_adapters.py:layer_norm
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: true
cases:
  - name: basic
    matrix: {dtype: [float32, bfloat16]}
    args:
      - {shape: [$rows, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$d], dtype: $dtype, normal: [1, 0.5]}
      - {shape: [$d], dtype: $dtype, normal: [0, 1]}
      - 1e-6
    grad: true
