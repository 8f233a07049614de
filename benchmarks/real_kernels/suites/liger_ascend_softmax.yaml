op: liger.softmax
reference: formulas.py:softmax
kernel: liger_adapters.py:ascend_softmax
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: true
cases:
  - name: basic
    matrix: {dtype: [float32, bfloat16]}
    args: [{shape: [$rows, $d], dtype: $dtype, normal: [0, 2]}]
    grad: true
