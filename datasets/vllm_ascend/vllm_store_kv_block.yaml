op: torch.ops._C_ascend.store_kv_block
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: runs
    matrix: {dtype: [int8, float16]}
    args:
      - {shape: [9, 1, 20], dtype: $dtype, uniform: [-128, 128]}
      - {shape: [3, 4, 1, 20], dtype: $dtype, uniform: [-128, 128]}
      - {values: [2, 4, 1, 0, 2], dtype: int32}
      - {values: [0, 2, 6, 0, 7], dtype: int32}
      - {values: [10, 0, -1, 8, 5], dtype: int32}
      - 4
