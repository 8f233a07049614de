op: torch.cat
kernel: flag_gems.ops.cat:cat
edges: true
cases:
  - name: columns
    args: [[{shape: [6, 20], normal: [0, 1]}, {shape: [6, 7], normal: [0, 1]}, {shape: [6, 12], normal: [0, 1]}], 1]
  - name: first
    args:
      - [{shape: [3, 5, 8], dtype: float16, normal: [0, 1]}, {shape: [2, 5, 8], dtype: float16, normal: [0, 1]}]
      - 0
