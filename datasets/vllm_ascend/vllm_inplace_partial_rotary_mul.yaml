op: torch.ops._C_ascend.inplace_partial_rotary_mul
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: tail
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [3, 1, 2, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 1, 1, 64], dtype: $dtype, uniform: [-1, 1]}
      - {shape: [3, 1, 1, 64], dtype: $dtype, uniform: [-1, 1]}
      - interleave
      - [64, 128]
  - name: float32-tables
    args:
      - {shape: [2, 1, 4, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 1, 1, 64], dtype: float32, uniform: [-1, 1]}
      - {shape: [2, 1, 1, 64], dtype: float32, uniform: [-1, 1]}
      - interleave
      - [448, 512]
