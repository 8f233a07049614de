op: sgl.l2norm
reference: formulas.py:l2_norm
kernel: sgl_kernel_npu.fla.l2norm:l2norm_fwd
dims: {rows: {size: 6, max: 1100}, d: {size: 40, min: 1, max: 16384}}
edges: true
cases:
  - name: basic
    args: [{shape: [$rows, $d], dtype: float16, normal: [0, 1], contiguous: rows}, 1e-6]
