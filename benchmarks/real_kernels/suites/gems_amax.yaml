op: torch.amax
kernel: gems_adapters.py:amax
edges: true
cases:
  - name: along
    args: [{shape: [3, 20, 5], normal: [0, 1]}, 1]
    kwargs: {keepdim: false}
  - name: last
    args: [{shape: [6, 40], dtype: float16, normal: [0, 1]}, -1]
  - name: whole
    args: [{shape: [40], dtype: bfloat16, normal: [0, 1]}]
  - name: integers
    args: [{shape: [6, 40], dtype: int64, uniform: [-100, 100]}, 1]
    edges: {skip: [long, layouts, sizes]}
