op: torch.ops._C_ascend.npu_scatter_nd_update_v2
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: paged
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [3, 4, 1, 32], dtype: $dtype, normal: [0, 1]}
      - {values: [[2, 3], [-1, 3], [0, 1]], dtype: int32}
      - {shape: [3, 1, 32], dtype: $dtype, normal: [0, 1]}
  - name: strided
    args:
      - {shape: [3, 4, 1, 32], dtype: int8, uniform: [-128, 128], strides: [256, 32, 32, 1]}
      - {values: [[2, 0], [1, 3]], dtype: int64}
      - {shape: [2, 1, 32], dtype: int8, uniform: [-128, 128]}
