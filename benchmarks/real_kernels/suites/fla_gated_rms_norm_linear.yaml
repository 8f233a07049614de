op: fla.gated_rms_norm_linear
reference: formulas.py:gated_rms_norm_linear
kernel: fla.modules.fused_norm_gate:rms_norm_swish_gate_linear
dims: {rows: {size: 6, max: 1100}, d: {size: 40, min: 1, max: 16384}, out: {size: 7, min: 1, max: 40}}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], normal: [0, 1]}
      - {shape: [$rows, $d], normal: [0, 1]}
      - {shape: [$d], normal: [1, 0.5]}
      - {shape: [$d], normal: [0, 1]}
      - {shape: [$out, $d], normal: [0, 1]}
      - {shape: [$out], normal: [0, 1]}
      - {shape: [$rows, $d], normal: [0, 1]}
      - true
    grad: true
  - name: plain
    args:
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$d], dtype: bfloat16, normal: [1, 0.5]}
      - null
      - {shape: [$out, $d], dtype: bfloat16, normal: [0, 1]}
      - null
    grad: true
