op: my.softmax
reference: softmax_reference.py:softmax
kernel: softmax_kernel.py:softmax
dims:
  rows: {size: 3, min: 1, max: 12}
  width: {size: 40, min: 1, max: 4200}
edges: {skip: [layouts]}
cases:
  - name: basic
    args: [{shape: [$rows, $width], dtype: float16, normal: [0, 2]}]
