op: torch_npu.npu_grouped_matmul_swiglu_quant_v2
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
cases:
  - name: experts
    matrix: {groups: [{name: totals, type: 0, list: [2, 2, 7]}, {name: counts, type: 1, list: [2, 0, 5]}]}
    args:
      - {shape: [9, 64], dtype: int8, uniform: [-128, 128]}
      - [{shape: [3, 64, 128], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}]
      - [{shape: [3, 128], dtype: float32, uniform: [0.0005, 0.001]}]
      - {shape: [9], dtype: float32, uniform: [0.01, 0.03]}
      - {values: $groups.list, dtype: int64}
    kwargs:
      group_list_type: $groups.type
      dequant_dtype: 0  # Every release reads this as float32, and their defaults differ.
