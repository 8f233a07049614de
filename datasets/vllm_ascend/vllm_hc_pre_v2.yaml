op: torch.ops._C_ascend.npu_hc_pre_v2
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: deepseek-v4-flash
    matrix: {iterations: [2, 20]}
    args:
      - {shape: [2, 4, 4096], dtype: bfloat16, normal: [0, 1]}
      - {shape: [24, 16384], dtype: float32, normal: [0, 0.008]}
      - {values: [0.5, 1.0, 1.5]}
      - {shape: [24], dtype: float32, normal: [0, 1]}
      - 4
      - $iterations
      - 1.0e-6
      - 1.0e-6
