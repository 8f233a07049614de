op: torch_npu.npu_add_rms_norm_dynamic_mx_quant
requires: {soc: [Ascend950], cann: "9.1"}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, hidden: 7168}]}
    args:
      - {shape: [16, $model.hidden], dtype: bfloat16, normal: [0, 1]}
      - {shape: [16, $model.hidden], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: bfloat16, uniform: [0.5, 2]}
    kwargs: {dst_type: float8_e4m3fn}
  - name: awkward
    matrix:
      types: [{name: float16, gamma: float16}, {name: bfloat16, gamma: float32}]
      type:
        - {name: e4m3, code: 292, alg: 0, mode: rint}
        - {name: e5m2-scale-up, code: 291, alg: 1, mode: rint}
        - {name: e2m1, code: 296, alg: 0, mode: rint}
        - {name: e1m2-floor, code: 297, alg: 0, mode: floor}
    dims: {d: {size: 70, min: 2, multiple_of: 2}}
    args:
      - {shape: [2, 3, $d], dtype: $types.name, normal: [0, 1]}
      - {shape: [2, 3, $d], dtype: $types.name, normal: [0, 1]}
      - {shape: [$d], dtype: $types.gamma, uniform: [0.5, 2]}
    kwargs:
      beta: {shape: [$d], dtype: $types.gamma, normal: [0, 0.5]}
      epsilon: 0.01
      dst_type: $type.code
      scale_alg: $type.alg
      round_mode: $type.mode
  - name: defaults
    args:
      - {shape: [2, 64], dtype: float16, normal: [0, 1]}
      - {shape: [2, 64], dtype: float16, normal: [0, 1]}
      - {shape: [64], dtype: float16, uniform: [0.5, 2]}
