op: torch.ops._C_ascend.npu_gemma_rms_norm
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: awkward
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [2, 3, 40], dtype: $dtype, normal: [0, 1]}
      - {shape: [40], dtype: $dtype, normal: [0, 1]}
      - 0.01
