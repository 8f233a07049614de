op: torch.cumsum
kernel: flag_gems.runtime.backend._ascend.ops.cumsum:cumsum
edges: true
cases:
  - name: basic
    args: [{shape: [6, 40], normal: [0, 1]}, 1]
