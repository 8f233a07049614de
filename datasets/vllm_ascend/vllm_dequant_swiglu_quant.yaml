op: torch.ops._C_ascend.npu_dequant_swiglu_quant
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: plain
    args: &product
      - {shape: [3, 128], dtype: int32, uniform: [-3000, 3000]}
    kwargs:
      weight_scale: &weight_scale {shape: [128], dtype: float32, uniform: [0.02, 0.05]}
      activation_scale: &activation_scale {shape: [3], dtype: float32, uniform: [0.02, 0.05]}
      quant_mode: 1
      activate_left: false
  - name: clamped
    matrix: {limit: [0.0, 1.5]}
    args: *product
    kwargs:
      weight_scale: *weight_scale
      activation_scale: *activation_scale
      quant_mode: 1
      swiglu_mode: 1
      clamp_limit: $limit
      glu_alpha: 1.702
      glu_bias: 1.0
