op: fla.gated_rms_norm
reference: formulas.py:gated_rms_norm
kernel: fla.modules.layernorm_gated:rmsnorm_fn
dims:
  rows: {size: 6, max: 300}
  groups: {size: 2, min: 1, max: 9}
  size: {size: 20, min: 1, max: 4200}
  d: {size: 40, min: 1, max: 16384}
edges: true
cases:
  - name: grouped
    args:
      - {shape: [$rows, $groups*$size], normal: [0, 1]}
      - {shape: [$groups*$size], normal: [1, 0.5]}
      - {shape: [$groups*$size], normal: [0, 1]}
      - {shape: [$rows, $groups*$size], normal: [0, 1]}
      - 1e-6
      - $size
      - true
    grad: true
  - name: plain
    args:
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$d], dtype: bfloat16, normal: [1, 0.5]}
      - null
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - 1e-6
      - null
      - false
    grad: true
