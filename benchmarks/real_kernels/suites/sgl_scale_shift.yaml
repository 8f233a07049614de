op: sgl.scale_shift
reference: formulas.py:scale_shift
kernel: sgl_kernel_npu.norm.scale_shift:fused_scale_shift
dims:
  batch: {size: 2, min: 1, max: 20}
  tokens: {size: 5, max: 300}
  d: {size: 40, min: 1}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: basic
    args:
      - {shape: [$batch, $tokens, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$d], dtype: bfloat16, normal: [0, 1]}
      - 1.0
