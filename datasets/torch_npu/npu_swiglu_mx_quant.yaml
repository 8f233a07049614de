op: torch_npu.npu_swiglu_mx_quant
requires: {soc: [Ascend950], cann: "9.1"}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3-expert, both: 4096}]}
    args: [{shape: [16, $model.both], dtype: bfloat16, normal: [0, 2]}]
    kwargs: {activate_left: true, dst_type: float8_e4m3fn}
  - name: awkward
    matrix:
      dtype: [float16, bfloat16]
      type:
        - {name: e4m3, code: 292, alg: 0, mode: rint}
        - {name: e5m2-scale-up, code: 291, alg: 1, mode: rint}
        - {name: e2m1, code: 296, alg: 0, mode: rint}
        - {name: e1m2-floor, code: 297, alg: 0, mode: floor}
    args: [{shape: [2, 3, 140], dtype: $dtype, normal: [0, 2]}]
    kwargs:
      dst_type: $type.code
      scale_alg: $type.alg
      round_mode: $type.mode
  - name: clamped
    args: [{shape: [5, 128], dtype: bfloat16, normal: [0, 3]}]
    kwargs: {swiglu_mode: 1, clamp_limit: 4.0, glu_alpha: 1.5, glu_bias: 0.5, dst_type: 292}
  - name: groups
    args: [{shape: [7, 64], dtype: float16, normal: [0, 2]}]
    kwargs: {group_index: {values: [2, 3], dtype: int64}, activate_left: true}
  - name: defaults
    args: [{shape: [2, 128], dtype: float16, normal: [0, 2]}]
