op: fla.l2norm
reference: formulas.py:l2_norm
kernel: fla.modules.l2norm:l2_norm
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1, max: 16384}}
edges: true
cases:
  - name: basic
    matrix: {dtype: [float32, bfloat16]}
    args: [{shape: [$rows, $d], dtype: $dtype, normal: [0, 1], contiguous: rows}, 1e-6]
    grad: true
