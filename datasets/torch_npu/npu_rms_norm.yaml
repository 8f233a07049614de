op: torch_npu.npu_rms_norm
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix:
      model: [{name: llama3-8b, hidden: 4096}, {name: qwen3-32b, hidden: 5120}, {name: deepseek-v3, hidden: 7168}]
      dtype: [float16, bfloat16]
    args:
      - {shape: [1, 16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: $dtype, uniform: [0.5, 1.5]}
    grad: true
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], hidden: [3, 17, 129]}
    args:
      - {shape: [3, 5, $hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$hidden], dtype: $dtype, normal: [0, 1]}
    grad: true
  - name: two-dimensions
    args:
      - {shape: [2, 3, 4, 8], dtype: float32, normal: [0, 1]}
      - {shape: [4, 8], dtype: float32, normal: [0, 1]}
    grad: true
  - name: float32-gamma
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [7, 40], dtype: $dtype, normal: [0, 1]}
      - {shape: [40], dtype: float32, normal: [0, 1]}
  - name: epsilon-matters
    matrix: {dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [4, 64], dtype: $dtype, normal: [0, 0.003]}
      - {shape: [64], dtype: $dtype, normal: [0, 1]}
      - 1e-5
  - name: squares-overflow-float16
    args:
      - {shape: [4, 64], dtype: float16, normal: [0, 3000]}
      - {shape: [64], dtype: float16, normal: [0, 1]}
  - name: edges
    args:
      - {shape: [5, 48], dtype: float16, normal: [0, 1]}
      - {shape: [48], dtype: float16, normal: [0, 1]}
      - 1.0e-9  # The default epsilon would swamp subnormal inputs, and leave outputs of only a few bits.
    edges: true
  # The older chips have no bfloat16, and take only rows of whole blocks.
  - name: whole-blocks
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P, Ascend910A]}
    matrix: {dtype: [float16, float32]}
    dims: {b: {size: 3, min: 1}, s: {size: 5, min: 1}, d: {size: 48, min: 16, multiple_of: 16}}
    args:
      - {shape: [$b, $s, $d], dtype: $dtype, normal: [0, 1], within: [-.inf, .inf]}
      - {shape: [$d], dtype: $dtype, normal: [0, 1], within: [-.inf, .inf]}
