op: vllm.gdn_gating
reference: formulas.py:gdn_gating
kernel: vllm_ascend.ops.triton.fused_gdn_gating:fused_gdn_gating_patch
dims: {rows: {size: 6, max: 1100}, d: {size: 12, min: 1, max: 300}}
edges: true
cases:
  - name: basic
    args:
      - {shape: [$d], normal: [0, 1]}
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$d], normal: [0, 1]}
      - 1.0
      - 20.0
