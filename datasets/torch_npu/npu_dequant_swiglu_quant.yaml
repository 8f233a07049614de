op: torch_npu.npu_dequant_swiglu_quant
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
# With group_index, the A2 and A3 take rows of a multiple of 64 values, up to 7232 at the most.
cases:
  - name: models
    matrix:
      model: [{name: deepseek-v3-expert, width: 4096}, {name: qwen3-235b-expert, width: 3072}]
    dims: {w: {size: $model.width, min: 64, max: 7232, multiple_of: 64}}
    args: [{shape: [16, $w], dtype: int32, uniform: [-200000, 200000]}]
    kwargs:
      weight_scale: {shape: [4, $w], dtype: float32, uniform: [0.0005, 0.001]}
      activation_scale: {shape: [16, 1], dtype: float32, uniform: [0.01, 0.03]}
      quant_scale: {shape: [4, $w/2], dtype: float32, uniform: [0.5, 2]}
      group_index: {values: [3, 0, 9, 4], dtype: int64}
      activate_left: true
      quant_mode: 1
  # On the Ascend950, torch_npu drops swiglu_mode from a call like this one.
  - name: groups-leave-rows-over
    requires: {soc: [Ascend910B, Ascend910_93]}
    matrix: {swiglu: [0, 1], left: [false, true]}
    dims: {w: {size: 128, min: 64, max: 4096, multiple_of: 64}}
    args: &nine [{shape: [9, $w], dtype: int32, uniform: [-2000, 2000]}]
    kwargs:
      weight_scale: {shape: [3, $w], dtype: float32, uniform: [0.05, 0.1]}
      activation_scale: {shape: [9, 1], dtype: float32, uniform: [0.02, 0.08]}
      group_index: {values: [2, 0, 5], dtype: int64}
      activate_left: $left
      quant_mode: 1
      swiglu_mode: $swiglu
      clamp_limit: 5.0
      glu_alpha: 1.3
      glu_bias: 0.5
  # No release up to CANN 9.1 takes this mode.
  - name: clamped-halves
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.2"}
    matrix: {left: [false, true]}
    dims: {w: {size: 128, min: 64, max: 4096, multiple_of: 64}}
    args: *nine
    kwargs:
      weight_scale: {shape: [3, $w], dtype: float32, uniform: [0.05, 0.1]}
      activation_scale: {shape: [9, 1], dtype: float32, uniform: [0.02, 0.08]}
      group_index: {values: [2, 0, 5], dtype: int64}
      activate_left: $left
      quant_mode: 1
      swiglu_mode: 2
      clamp_limit: 5.0
      glu_alpha: 1.3
      glu_bias: 0.5
  - name: static-with-bias
    requires: {soc: [Ascend910B, Ascend910_93]}
    args: [{shape: [5, 66], dtype: int32, uniform: [-2000, 2000]}]
    kwargs:
      weight_scale: {shape: [1, 66], dtype: float32, uniform: [0.01, 0.03]}
      activation_scale: {shape: [5, 1], dtype: float32, uniform: [0.02, 0.08]}
      bias: {shape: [66], dtype: int32, uniform: [-500, 500]}
      quant_scale: {values: [0.02], dtype: float32}
      quant_offset: {values: [3], dtype: float32}
  - name: floating-input
    matrix: {dtype: [float16, bfloat16]}
    args: [{shape: [5, 66], dtype: $dtype, normal: [0, 1]}]
    kwargs: {quant_mode: 1, activate_left: true}
  - name: floating-bias
    requires: {soc: [Ascend910B, Ascend910_93]}
    args: [{shape: [5, 66], dtype: int32, uniform: [-2000, 2000]}]
    kwargs:
      weight_scale: {shape: [1, 66], dtype: float32, uniform: [0.01, 0.03]}
      activation_scale: {shape: [5, 1], dtype: float32, uniform: [0.02, 0.08]}
      bias: {shape: [66], dtype: float32, normal: [0, 1]}
      quant_mode: 1
