op: torch.addmm
kernel: flag_gems.ops.addmm:addmm
edges: true
cases:
  - name: vector
    args: [{shape: [20], normal: [0, 1]}, {shape: [6, 40], normal: [0, 1]}, {shape: [40, 20], normal: [0, 1]}]
    kwargs: {beta: 0.5, alpha: 2.0}
  - name: matrix
    args:
      - {shape: [6, 20], dtype: float16, normal: [0, 1]}
      - {shape: [6, 40], dtype: float16, normal: [0, 1]}
      - {shape: [40, 20], dtype: float16, normal: [0, 1]}
