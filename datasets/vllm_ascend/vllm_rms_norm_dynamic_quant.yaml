op: torch.ops._C_ascend.npu_rms_norm_dynamic_quant
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: smoothed
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [5, 48], dtype: $dtype, normal: [0, 1]}
      - {shape: [48], dtype: $dtype, normal: [0, 1]}
      - {shape: [48], dtype: $dtype, uniform: [0.5, 2]}
      - {shape: [48], dtype: $dtype, normal: [0, 1]}
      - 0.01
  - name: deepseek-v3
    args:
      - {shape: [2, 1536], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1536], dtype: bfloat16, normal: [0, 1]}
