op: torch.argmax
kernel: flag_gems.runtime.backend._ascend.ops.argmax:argmax
edges: true
cases:
  - name: basic
    args: [{shape: [6, 40], dtype: float16, normal: [0, 1]}, 1]
    kwargs: {keepdim: false}
