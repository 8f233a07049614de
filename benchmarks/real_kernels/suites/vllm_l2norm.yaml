op: vllm.l2norm
reference: formulas.py:l2_norm
kernel: vllm_ascend.ops.triton.fla.l2norm:l2norm_fwd
dims: {rows: {size: 6, max: 1100}, d: {size: 40, min: 1, max: 8192}}  # Triton refuses the block for a longer row.
edges: true
cases:
  - name: basic
    args: [{shape: [$rows, $d], dtype: bfloat16, normal: [0, 1], contiguous: rows}, 1e-6]
