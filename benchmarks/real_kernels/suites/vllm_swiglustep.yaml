op: vllm.swiglustep
reference: formulas.py:clamped_swiglu
kernel: vllm_ascend.ops.triton.activation.swiglustep:swiglustep_forward_triton
dims: {rows: {size: 6, max: 300}, d: {size: 48, min: 16, multiple_of: 16}}
edges: true
cases:
  - name: basic
    args: [{shape: [$rows, 2*$d], dtype: bfloat16, normal: [0, 4], contiguous: true}, 7.0]
