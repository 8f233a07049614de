op: liger.group_norm
reference: formulas.py:group_norm
kernel: liger_adapters.py:ascend_group_norm
dims:
  batch: {size: 2, min: 1, max: 20}
  groups: {size: 3, min: 1, max: 20}
  size: {size: 4, min: 1, max: 40}
  d: {size: 10, min: 1}
edges: true
cases:
  - name: basic
    args:
      - {shape: [$batch, $groups*$size, $d], normal: [0, 1]}
      - {shape: [$groups*$size], normal: [1, 0.5]}
      - {shape: [$groups*$size], normal: [0, 1]}
      - $groups*$size
      - $groups
      - 1e-6
    grad: true
