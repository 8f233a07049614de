op: torch.ops._C_ascend.grouped_matmul_swiglu_quant_weight_nz_tensor_list
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: experts
    matrix: {limit: [0.0, 0.5]}
    args:
      - {shape: [6, 64], dtype: int8, uniform: [-128, 128]}
      - [&weight {shape: [64, 128], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}, *weight]
      - [&scale {shape: [128], dtype: float32, uniform: [0.0005, 0.001]}, *scale]
      - {shape: [6], dtype: float32, uniform: [0.01, 0.03]}
      - {values: [2, 5], dtype: int64}
    kwargs: {swiglu_limit: $limit}
