op: torch_npu.npu_swiglu_quant
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3-expert, width: 4096, half: 2048}], dtype: [float16, bfloat16]}
    args: [{shape: [16, $model.width], dtype: $dtype, normal: [0, 1]}]
    kwargs:
      smooth_scales: {shape: [4, $model.half], dtype: float32, uniform: [0.5, 2]}
      group_index: {values: [3, 3, 12, 16], dtype: int32}
      activate_left: true
      quant_mode: 1
  - name: dynamic
    matrix:
      left: [false, true]
      groups: [{name: totals, type: 0, list: [2, 7]}, {name: counts, type: 1, list: [2, 5]}]
    args: [{shape: [7, 66], dtype: float32, normal: [0, 1]}]
    kwargs:
      smooth_scales: {shape: [2, 33], dtype: float32, uniform: [0.5, 2]}
      group_index: {values: $groups.list, dtype: int32}
      group_list_type: $groups.type
      activate_left: $left
      quant_mode: 1
  - name: static
    matrix: {scales: [[2], [2, 33]]}
    args: [{shape: [7, 66], dtype: float16, normal: [0, 1]}]
    kwargs:
      smooth_scales: {shape: $scales, dtype: float32, uniform: [20, 60]}
      offsets: {shape: $scales, dtype: float32, uniform: [-5, 5]}
      group_index: {values: [2, 7], dtype: int32}
