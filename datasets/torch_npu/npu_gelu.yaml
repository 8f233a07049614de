op: torch_npu.npu_gelu
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: bert-large, width: 4096}], dtype: [float16, bfloat16, float32], approximate: [none, tanh]}
    args: [{shape: [16, $model.width], dtype: $dtype, normal: [0, 2]}]
    kwargs: {approximate: $approximate}
    grad: true
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], approximate: [none, tanh]}
    args: [{shape: [3, 17], dtype: $dtype, uniform: [-4, 4]}]
    kwargs: {approximate: $approximate}
    grad: true
  # The older chips have no bfloat16.
  - name: older-chips
    requires: {soc: [Ascend910B, Ascend910_93, Ascend310P, Ascend910A]}
    matrix: {dtype: [float16, float32], approximate: [none, tanh]}
    args:
      - {shape: [3, 33], dtype: $dtype, uniform: [-4, 4]}
    kwargs: {approximate: $approximate}
  - name: ascend950
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16], approximate: [none, tanh]}
    args: [{shape: [3, 33], dtype: $dtype, uniform: [-4, 4]}]
    kwargs: {approximate: $approximate}
