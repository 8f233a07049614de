op: torch_npu.npu_group_norm_silu
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: stable-diffusion, channels: 320}], dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [1, $model.channels, 16, 16], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.channels], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.channels], dtype: $dtype, normal: [0, 1]}
      - 32
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], groups: [1, 3, 6]}
    args:
      - {shape: [2, 6, 5, 7], dtype: $dtype, normal: [0, 1]}
      - {shape: [6], dtype: $dtype, normal: [0, 1]}
      - {shape: [6], dtype: $dtype, normal: [0, 1]}
      - $groups
      - 0.01
  - name: no-weights
    args: [{shape: [3, 8, 9], dtype: float32, normal: [0, 1]}, null, null, 2]
  # The 310P has no bfloat16, and takes only rows of whole blocks.
  - name: whole-blocks
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P]}
    matrix: {dtype: [float16, float32]}
    dims: {w: {size: 16, min: 16, multiple_of: 16}}
    args:
      - {shape: [2, 32, 2, $w], dtype: $dtype, normal: [0, 1]}
      - {shape: [32], dtype: $dtype, normal: [0, 1]}
      - {shape: [32], dtype: $dtype, normal: [0, 1]}
      - 4
