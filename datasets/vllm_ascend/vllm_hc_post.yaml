op: torch.ops._C_ascend.npu_hc_post
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: four-streams
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [1, 3, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [1, 3, 4, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [1, 3, 4], dtype: float32, uniform: [0, 2]}
      - {shape: [1, 3, 4, 4], dtype: float32, uniform: [0, 0.5]}
