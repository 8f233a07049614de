op: torch.cummin
kernel: flag_gems.ops.cummin:cummin
edges: true
cases:
  - name: last
    args: [{shape: [6, 40], normal: [0, 1]}, 1]
  - name: middle
    args: [{shape: [3, 20, 5], dtype: int32, uniform: [-100, 100]}, 1]
