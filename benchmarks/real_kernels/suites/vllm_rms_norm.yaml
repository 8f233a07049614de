op: vllm.rms_norm
reference: formulas.py:rms_norm
kernel: vllm_ascend.ops.triton.batch_invariant.rmsnorm:rms_norm
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: true
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$d], dtype: float16, normal: [1, 0.5]}
      - 1e-6
