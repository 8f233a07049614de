op: torch.renorm
kernel: flag_gems.ops.renorm:renorm
edges: true
cases:
  - name: rows
    args: [{shape: [6, 40], normal: [0, 1]}, 2.0, 0, 5.0]
  - name: middle
    args: [{shape: [3, 10, 5], dtype: float16, normal: [0, 1]}, 1.0, 1, 10.0]
