op: torch.mean
kernel: gems_adapters.py:mean
edges: true
cases:
  - name: along
    args: [{shape: [3, 20, 5], normal: [0, 1]}, 1]
    kwargs: {keepdim: false}
  - name: last
    args: [{shape: [6, 40], dtype: float16, normal: [0, 1]}, -1]
