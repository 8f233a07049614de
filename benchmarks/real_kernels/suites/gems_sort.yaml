op: torch.sort
kernel: flag_gems.ops.sort:sort
edges: true
cases:
  - name: basic
    args: [{shape: [6, 40], normal: [0, 1]}, -1, false]
  - name: integers
    args: [{shape: [20, 3], dtype: int32, uniform: [-100, 100]}, 0, true]
