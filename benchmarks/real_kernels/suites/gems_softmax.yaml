op: torch.softmax
kernel: flag_gems.ops.softmax:softmax
edges: true
cases:
  - name: last
    args: [{shape: [6, 40], dtype: float16, normal: [0, 2]}, -1]
    grad: true
  - name: middle
    args: [{shape: [3, 20, 5], normal: [0, 2]}, 1]
    grad: true
