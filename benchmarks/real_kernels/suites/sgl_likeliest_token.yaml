op: sgl.likeliest_token
reference: formulas.py:likeliest_token
kernel: sgl_kernel_npu.sample.argmax_softmax_prob:argmax_softmax_prob_fused
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: true
cases:
  - name: basic
    args: [{shape: [$rows, $d], dtype: bfloat16, normal: [0, 2], contiguous: rows}]
