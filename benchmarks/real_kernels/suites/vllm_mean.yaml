op: vllm.mean
reference: formulas.py:mean_along
kernel: vllm_ascend.ops.triton.batch_invariant.mean:mean_dim
dims:
  outer: {size: 3, max: 70}
  d: {size: 20, min: 1}
  inner: {size: 2, max: 70}
edges: true
cases:
  - name: basic
    args: [{shape: [$outer, $d, $inner], dtype: float16, normal: [0, 1]}, 1, false]
