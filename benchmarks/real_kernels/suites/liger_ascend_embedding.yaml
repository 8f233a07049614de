op: liger.embedding
reference: formulas.py:embedding
kernel: liger_adapters.py:ascend_embedding
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1, max: 4200}, words: {size: 10, min: 1, max: 300}}
edges: true
cases:
  - name: basic
    args: [{shape: [$words, $d], normal: [0, 1]}, {shape: [$rows], indices: {below: $words}}]
    grad: true
