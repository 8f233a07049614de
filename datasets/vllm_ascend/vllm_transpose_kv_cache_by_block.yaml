op: torch.ops._C_ascend.transpose_kv_cache_by_block
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: ranks
    matrix: {ranks: [2, 4]}
    args:
      - [{shape: [3, 16, 4, 32], dtype: float16, normal: [0, 1]}]
      - [{shape: [3, 16, 4, 32], dtype: float16, normal: [0, 1]}]
      - {values: [2, 0], dtype: int64}
      - 16
      - 4
      - 32
      - $ranks
      - 1
