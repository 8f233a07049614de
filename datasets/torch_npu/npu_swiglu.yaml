op: torch_npu.npu_swiglu
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix:
      model:
        - {name: llama3-8b, width: 28672}
        - {name: qwen2.5-7b, width: 37888}
        - {name: deepseek-v3-expert, width: 4096}
      dtype: [float16, bfloat16]
    args: [{shape: [4, $model.width], dtype: $dtype, normal: [0, 2]}]
    grad: true
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], dim: [0, 1, -1]}
    args: [{shape: [2, 6, 34], dtype: $dtype, uniform: [-8, 8]}, $dim]
    grad: true
  - name: exponential-overflows
    matrix: {dtype: [float16, bfloat16, float32]}
    args: [{values: [[-200, -12, 12, 200, 1, 2, 3, 4]], dtype: $dtype}]
  # The 310P has no bfloat16, and takes only rows of whole blocks.
  - name: whole-blocks
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P]}
    matrix: {dtype: [float16, float32]}
    dims: {b: {size: 3, min: 1}, s: {size: 5, min: 1}, d: {size: 192, min: 64, multiple_of: 64}}
    args:
      - {shape: [$b, $s, $d], dtype: $dtype, uniform: [-8, 8]}
