op: torch_npu.npu_fast_gelu
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  # The operator has had a derivative since CANN 8.5.
  - name: models
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
    matrix: {model: [{name: qwen2-vl-vision, width: 5120}], dtype: [float16, bfloat16, float32]}
    args: [{shape: [16, $model.width], dtype: $dtype, normal: [0, 2]}]
    grad: true
  - name: awkward
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
    matrix: {dtype: [float16, bfloat16, float32], shape: [[5], [3, 17]]}
    args: [{shape: $shape, dtype: $dtype, uniform: [-8, 8]}]
    grad: true
  - name: exponential-overflows
    matrix: {dtype: [float16, bfloat16, float32]}
    args: [{values: [-60000, -100, -12, 0, 12, 100, 60000], dtype: $dtype}]
  - name: forward
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P, Ascend910A]}
    matrix: {dtype: [float16, float32]}
    args:
      - {shape: [3, 33], dtype: $dtype, uniform: [-8, 8]}
