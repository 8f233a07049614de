op: torch_npu.npu_moe_gating_top_k
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix:
      model: [{name: deepseek-v3, experts: 256, groups: 8, kept: 4}, {name: kimi-k2, experts: 384, groups: 1, kept: 1}]
      dtype: [bfloat16, float32]
    args: [{shape: [32, $model.experts], dtype: $dtype, normal: [0, 1]}, 8]
    kwargs:
      bias: {shape: [$model.experts], dtype: $dtype, normal: [0, 0.1]}
      group_count: $model.groups
      k_group: $model.kept
      group_select_mode: 1
      norm_type: 1
      routed_scaling_factor: 2.5
  - name: awkward
    matrix: {norm: [0, 1], select: [0, 1]}
    args: [{shape: [7, 20], dtype: float32, normal: [0, 1]}, 3]
    kwargs:
      bias: {shape: [20], dtype: float32, normal: [0, 0.2]}
      group_count: 4
      k_group: 2
      group_select_mode: $select
      norm_type: $norm
      out_flag: true
      routed_scaling_factor: 1.5
  # The operator has had a derivative since CANN 9.1.
  - name: gradients
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
    args: [{shape: [7, 32], dtype: float32, normal: [0, 1]}, 4]
    kwargs: {norm_type: 1, out_flag: true, routed_scaling_factor: 2.5}
    grad: true
  # The A2 and A3 have taken renorm since CANN 9.0, and the Ascend950 since 9.1.
  - name: renorm
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.1"}
    args: [{shape: [7, 32], dtype: float32, normal: [0, 1]}, 4]
    kwargs: {norm_type: 0, renorm: 1, routed_scaling_factor: 2.5}
