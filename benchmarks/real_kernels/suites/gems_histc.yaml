op: torch.histc
kernel: flag_gems.ops.histc:histc
edges: true
cases:
  - name: range
    args: [{shape: [200], normal: [0, 1]}, 10, -2.0, 2.0]
  - name: whole
    args: [{shape: [6, 40], normal: [0, 1]}, 16]
