op: torch_npu.npu_group_norm_swish
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: stable-diffusion, channels: 320}], dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [1, $model.channels, 16, 16], dtype: $dtype, normal: [0, 1]}
      - 32
      - {shape: [$model.channels], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.channels], dtype: $dtype, normal: [0, 1]}
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], groups: [1, 3], scale: [1.0, 1.702]}
    args:
      - {shape: [2, 6, 5, 7], dtype: $dtype, normal: [0, 1]}
      - $groups
      - {shape: [6], dtype: $dtype, normal: [0, 1]}
      - {shape: [6], dtype: $dtype, normal: [0, 1]}
      - 0.01
      - $scale
  # The backward kernel takes at most 4000 channels in a group.
  - name: gradients
    dims: {c: {size: 6, min: 3, max: 3999, multiple_of: 3}, groups: {size: 3, min: 3, max: 3}}
    args:
      - {shape: [2, $c, 5, 7], dtype: float32, normal: [0, 1]}
      - $groups
      - {shape: [$c], dtype: float32, normal: [0, 1]}
      - {shape: [$c], dtype: float32, normal: [0, 1]}
    grad: true
  - name: ascend950
    requires: {soc: [Ascend950], cann: "9.1"}
    matrix: {dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [2, 6, 5, 7], dtype: $dtype, normal: [0, 1]}
      - 3
      - {shape: [6], dtype: $dtype, normal: [0, 1]}
      - {shape: [6], dtype: $dtype, normal: [0, 1]}
