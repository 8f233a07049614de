op: liger.linear_cross_entropy
reference: loss_formulas.py:after_linear
kernel: liger_adapters.py:linear_cross_entropy
dims:
  rows: {size: 6, min: 1, max: 300}
  classes: {size: 40, min: 1, max: 4200}
  d: {size: 16, min: 1, max: 300}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: options
    args:
      - {shape: [$rows, $d], normal: [0, 1]}
      - {shape: [$classes, $d], normal: [0, 0.5]}
      - {shape: [$rows], indices: {below: $classes, padding: -100}}
      - {shape: [$classes], normal: [0, 1]}
      - {shape: [$classes], uniform: [0.5, 2], within: [0.01, 100], grad: false}
      - -100
      - 1e-2
      - 0.1
      - mean
      - 30.0
    grad: true
  - name: plain
    args:
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$classes, $d], dtype: bfloat16, normal: [0, 0.5]}
      - {shape: [$rows], indices: {below: $classes, padding: -100}}
    grad: true
