op: torch_npu.npu_transpose_batchmatmul
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
# On the A2 and A3, K and N had to be multiples of 128 before CANN 9.0, and of 16 before 9.1. With the batch second,
# the batch times K must stay below 65536.
cases:
  - name: models
    matrix: {model: [deepseek-v3], dtype: [float16, bfloat16]}
    dims: {k: {size: 512, min: 128, multiple_of: 128}, n: {size: 128, min: 128, multiple_of: 128}}
    args:
      - {shape: [8, 4, $k], dtype: $dtype, normal: [0, 1]}
      - {shape: [8, $k, $n], dtype: $dtype, normal: [0, 0.05]}
    kwargs: {perm_y: [1, 0, 2]}
  - name: awkward
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16, float32], split: [1, 2]}
    dims:
      b: {size: 4, max: 18}
      k: {size: 48, min: 16, max: 2064, multiple_of: 16}
      n: {size: 16, min: 16, multiple_of: 16}
    args:
      - {shape: [5, $b, $k], dtype: $dtype, normal: [0, 1]}
      - {shape: [$b, $k, $n], dtype: $dtype, normal: [0, 1]}
    kwargs: {perm_x1: [1, 0, 2], perm_x2: [0, 1, 2], perm_y: [1, 0, 2], batch_split_factor: $split}
  - name: whole-tiles
    requires: {soc: [Ascend910B, Ascend910_93]}
    matrix: {dtype: [float16, bfloat16, float32], split: [1, 2]}
    dims:
      b: {size: 2, max: 18}
      k: {size: 128, min: 128, max: 2176, multiple_of: 128}
      n: {size: 128, min: 128, multiple_of: 128}
    args:
      - {shape: [5, $b, $k], dtype: $dtype, normal: [0, 1]}
      - {shape: [$b, $k, $n], dtype: $dtype, normal: [0, 1]}
    kwargs: {perm_x1: [1, 0, 2], perm_x2: [0, 1, 2], perm_y: [1, 0, 2], batch_split_factor: $split}
  - name: transposed-weight
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.1"}
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [5, 3, 33], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 19, 33], dtype: $dtype, normal: [0, 1]}
    kwargs: {perm_x1: [1, 0, 2], perm_x2: [0, 2, 1], perm_y: [1, 0, 2]}
