op: torch_npu.npu_add_rms_norm_quant
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: qwen3-32b, hidden: 5120}, {name: deepseek-v3, hidden: 7168}]}
    args:
      - {shape: [16, $model.hidden], dtype: bfloat16, normal: [0, 1]}
      - {shape: [16, $model.hidden], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [$model.hidden], dtype: bfloat16, uniform: [0.03, 0.06]}
      - {shape: [$model.hidden], dtype: bfloat16, uniform: [-4, 4]}
  # torch_npu has taken a second scale, and div_mode false, since CANN 9.0, but not on the Ascend950.
  - name: two-results
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
    matrix: {mode: [{name: divide, div: true, low: 0.02, high: 0.05}, {name: multiply, div: false, low: 20, high: 50}]}
    args:
      - {shape: [3, 5, 33], dtype: float16, normal: [0, 1]}
      - {shape: [3, 5, 33], dtype: float16, normal: [0, 1]}
      - {shape: [33], dtype: float16, normal: [0, 1]}
      - {shape: [33], dtype: float32, uniform: [$mode.low, $mode.high]}
      - {shape: [33], dtype: int32, uniform: [-9, 9]}
      - {shape: [33], dtype: float16, normal: [0, 1]}
      - {shape: [33], dtype: float32, uniform: [$mode.low, $mode.high]}
      - {shape: [33], dtype: int32, uniform: [-9, 9]}
    kwargs: {div_mode: $mode.div, epsilon: 0.5}
  - name: no-zero-points
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P]}
    dims: {d: {size: 64, min: 32, multiple_of: 32}}
    args:
      - {shape: [1, $d], dtype: float16, normal: [0, 1], within: [-.inf, .inf]}
      - {shape: [1, $d], dtype: float16, normal: [0, 1], within: [-.inf, .inf]}
      - {shape: [$d], dtype: float16, normal: [0, 1], within: [-.inf, .inf]}
      - {shape: [$d], dtype: float32, uniform: [0.02, 0.05]}
      - null
