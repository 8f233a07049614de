op: liger.dyt
reference: formulas.py:dyt
kernel: liger_adapters.py:ascend_dyt
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: {skip: [grown]}  # Alpha is one number.
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], normal: [0, 1]}
      - {shape: [1], uniform: [0.4, 0.6]}
      - {shape: [$d], normal: [1, 0.5]}
      - {shape: [$d], normal: [0, 1]}
    grad: true
