op: liger.poly_norm
reference: formulas.py:poly_norm
kernel: liger_adapters.py:ascend_poly_norm
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: true
cases:
  - name: basic
    args: [{shape: [$rows, $d], normal: [0, 1]}, {shape: [3], normal: [0, 1]}, {shape: [], normal: [0, 1]}, 1e-6]
    upstream: {overwritten: true}
    grad: true
