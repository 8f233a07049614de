op: gems.rms_norm
reference: formulas.py:rms_norm_over
kernel: flag_gems.ops.rms_norm:rms_norm
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: true
cases:
  - name: basic
    matrix: {dtype: [float32, float16]}
    args:
      - {shape: [$rows, $d], dtype: $dtype, normal: [0, 1]}
      - [$d]
      - {shape: [$d], dtype: $dtype, normal: [1, 0.5]}
      - 1e-5
    grad: true
