op: torch.ops._C_ascend.moe_gating_top_k
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: softmax
    matrix: {renorm: [0, 1]}
    args:
      - {shape: [4, 64], dtype: float32, normal: [0, 1]}
      - 4
      - 1
      - 1
      - 0
      - $renorm
      - 0
      - true
      - 1.5
      - 1.0e-20
      - null
  - name: deepseek-v3
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [3, 256], dtype: $dtype, normal: [0, 1]}
      - 8
      - 4
      - 8
      - 1
      - 0
      - 1
      - false
      - 2.5
      - 1.0e-20
      - {shape: [256], dtype: $dtype, normal: [0, 0.1]}
