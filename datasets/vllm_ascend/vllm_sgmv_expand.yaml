op: torch.ops._C_ascend.sgmv_expand
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: sequences
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [6, 16], dtype: float32, normal: [0, 1]}
      - {shape: [2, 1, 128, 16], dtype: $dtype, normal: [0, 1]}
      - {values: [1, -1, 0], dtype: int64}
      - {values: [2, 1, 2], dtype: int64}
      - {shape: [6, 256], dtype: $dtype, normal: [0, 1]}
      - 128
      - 128
