op: gems.weight_norm
reference: formulas.py:weight_norm
kernel: gems_adapters.py:weight_norm
dims: {rows: {size: 6, min: 1}, d: {size: 40, min: 1}}
edges: {skip: [grown]}  # There is one gain for each slice.
cases:
  - name: first
    args: [{shape: [$rows, $d], normal: [0, 1]}, {shape: [$rows, 1], normal: [0, 1]}, 0]
  - name: last
    args: [{shape: [$rows, $d], dtype: float16, normal: [0, 1]}, {shape: [1, $d], dtype: float16, normal: [0, 1]}, 1]
