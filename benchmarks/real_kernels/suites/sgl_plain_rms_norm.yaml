op: sgl.plain_rms_norm
reference: formulas.py:plain_rms_norm
kernel: sgl_kernel_npu.norm.rmsnorm_without_weight:fused_rmsnorm_without_weight
dims:
  batch: {size: 2, min: 1, max: 20}
  tokens: {size: 5, max: 300}
  d: {size: 40, min: 1, max: 16384}  # Triton refuses the block for a longer row.
edges: true
cases:
  - name: basic
    args: [{shape: [$batch, $tokens, $d], normal: [0, 1]}, 1e-6]
