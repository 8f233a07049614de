op: torch.ops._C_ascend.bgmv_expand
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: adapters
    matrix: {dtype: [float16, bfloat16], rank: [8, 64]}
    args:
      - {shape: [3, $rank], dtype: float32, normal: [0, 1]}
      - {shape: [2, 128, $rank], dtype: $dtype, normal: [0, 1]}
      - {values: [1, -1, 0], dtype: int64}
      - {shape: [3, 384], dtype: $dtype, normal: [0, 1]}
      - 128
      - 128
