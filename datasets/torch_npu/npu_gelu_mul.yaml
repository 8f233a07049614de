op: torch_npu.npu_gelu_mul
requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
cases:
  - name: widest
    matrix: {dtype: [float16, bfloat16, float32], approximate: [none, tanh]}
    args: [{shape: [64, 1024], dtype: $dtype, normal: [0, 2]}]
    kwargs: {approximate: $approximate}
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], approximate: [none, tanh]}
    args: [{shape: [3, 5, 34], dtype: $dtype, uniform: [-4, 4]}]
    kwargs: {approximate: $approximate}
