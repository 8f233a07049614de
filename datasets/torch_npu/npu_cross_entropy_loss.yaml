op: torch_npu.npu_cross_entropy_loss
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix:
      model: [{name: llama2, vocabulary: 32000}, {name: qwen3, vocabulary: 151936}]
      dtype: [bfloat16, float32]
    args:
      - {shape: [2, $model.vocabulary], dtype: $dtype, normal: [0, 3]}
      - {shape: [2], dtype: int64, uniform: [0, $model.vocabulary]}
    grad: true
  - name: weighted
    matrix: {dtype: [float16, bfloat16, float32], reduction: [mean, sum, none], smoothing: [0.0, 0.2]}
    args:
      - {shape: [6, 17], dtype: $dtype, normal: [0, 1]}
      - {values: [0, 16, 3, 5, 3, 9], dtype: int64}
      - {shape: [17], dtype: float32, uniform: [0.1, 1]}
      - $reduction
      - 3
      - $smoothing
  - name: gradients
    matrix: {reduction: [mean, sum, none]}
    args:
      - {shape: [6, 17], dtype: float32, normal: [100, 3]}
      - {shape: [6], dtype: int64, uniform: [0, 17]}
    kwargs: {reduction: $reduction}
    grad: true
  - name: int32-target
    requires: {soc: [Ascend950], cann: "9.0"}
    args:
      - {shape: [6, 17], dtype: float32, normal: [0, 3]}
      - {shape: [6], dtype: int32, uniform: [0, 17]}
