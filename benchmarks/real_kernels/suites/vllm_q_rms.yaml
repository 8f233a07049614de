op: vllm.q_rms
reference: formulas.py:plain_rms_norm
kernel: vllm_ascend.ops.triton.rms_norm:triton_q_rms
dims:
  tokens: {size: 5, max: 300}
  heads: {size: 3, min: 1, max: 130}
  d: {size: 40, min: 1, max: 2048}
edges: {skip: [transposed, permuted, cropped, expanded]}  # Its `view` refuses these.
cases:
  - name: basic
    args: [{shape: [$tokens, $heads, $d], dtype: bfloat16, normal: [0, 1]}, 1e-6]
