op: torch.ops._C_ascend.bgmv_shrink
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: adapters
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [3, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [2, 16, 128], dtype: $dtype, normal: [0, 1]}
      - {values: [1, -1, 0], dtype: int64}
      - {shape: [3, 16], dtype: float32, normal: [0, 1]}
      - 0.5
