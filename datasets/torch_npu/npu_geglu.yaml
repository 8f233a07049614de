op: torch_npu.npu_geglu
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix:
      model: [{name: stable-diffusion, width: 2560}, {name: gemma2-9b, width: 28672}]
      dtype: [float16, bfloat16]
    args: [{shape: [4, $model.width], dtype: $dtype, normal: [0, 1]}]
    grad: true
  - name: awkward
    matrix: {dtype: [float16, float32], dim: [0, -1], tanh: [0, 1], left: [false, true]}
    args: [{shape: [6, 34], dtype: $dtype, uniform: [-4, 4]}, $dim, $tanh, $left]
    grad: true
  # The 310P has no bfloat16, and takes only rows of whole blocks.
  - name: whole-blocks
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P]}
    matrix: {dtype: [float16, float32]}
    dims: {d: {size: 192, min: 64, multiple_of: 64}}
    args:
      - {shape: [5, $d], dtype: $dtype, uniform: [-4, 4]}
