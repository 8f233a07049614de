op: torch_npu.npu_transpose_batchmatmul
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [deepseek-v3], dtype: [float16, bfloat16]}
    args:
      - {shape: [8, 4, 512], dtype: $dtype, normal: [0, 1]}
      - {shape: [8, 512, 128], dtype: $dtype, normal: [0, 0.05]}
    kwargs: {perm_y: [1, 0, 2]}
  # K and N had to be multiples of 128 before CANN 9.0.
  - name: awkward
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16, float32], split: [1, 2]}
    args:
      - {shape: [5, 4, 48], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 48, 16], dtype: $dtype, normal: [0, 1]}
    kwargs: {perm_x1: [1, 0, 2], perm_x2: [0, 1, 2], perm_y: [1, 0, 2], batch_split_factor: $split}
  - name: whole-tiles
    requires: {soc: [Ascend910B, Ascend910_93]}
    matrix: {dtype: [float16, bfloat16, float32], split: [1, 2]}
    args:
      - {shape: [5, 2, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [2, 128, 128], dtype: $dtype, normal: [0, 1]}
    kwargs: {perm_x1: [1, 0, 2], perm_x2: [0, 1, 2], perm_y: [1, 0, 2], batch_split_factor: $split}
