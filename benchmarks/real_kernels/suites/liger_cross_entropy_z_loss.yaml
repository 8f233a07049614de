op: liger.cross_entropy_z_loss
reference: loss_formulas.py:with_z_loss
kernel: liger_adapters.py:cross_entropy_with_z_loss
intermediates: float32
dims:
  rows: {size: 6, min: 1, max: 300}
  classes: {size: 40, min: 1}
edges: true
cases:
  - name: plain
    args:
      - {shape: [$rows, $classes], dtype: bfloat16, normal: [0, 2], overwritten: true}
      - {shape: [$rows], indices: {below: $classes, padding: -100}}
      - -100
      - 0.0
      - 0.0
      - mean
      - null
    grad: true
  - name: options
    args:
      - {shape: [$rows, $classes], normal: [0, 2], overwritten: true}
      - {shape: [$rows], indices: {below: $classes, padding: -100}}
      - -100
      - 1e-2
      - 0.1
      - mean
      - 30.0
    grad: true
