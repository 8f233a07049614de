op: torch.ops._C_ascend.batch_matmul_transpose
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: heads
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [3, 2, 64], dtype: $dtype, normal: [0, 1]}
      - {shape: [2, 64, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 2, 32], dtype: $dtype, fill: 7}
