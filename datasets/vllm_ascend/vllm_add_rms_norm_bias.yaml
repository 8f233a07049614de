op: torch.ops._C_ascend.npu_add_rms_norm_bias
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: bias
    matrix: {dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [3, 40], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 40], dtype: $dtype, normal: [0, 1]}
      - {shape: [40], dtype: $dtype, normal: [0, 1]}
      - {shape: [40], dtype: $dtype, normal: [0, 1]}
      - 0.01
  - name: deepseek-v3
    args:
      - {shape: [2, 7168], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 7168], dtype: bfloat16, normal: [0, 1]}
      - {shape: [7168], dtype: bfloat16, normal: [0, 1]}
