op: torch_npu.npu_rms_norm_quant
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: qwen3-32b, hidden: 5120}], dtype: [float16, bfloat16]}
    args:
      - {shape: [16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: $dtype, uniform: [0.5, 1.5]}
      - {shape: [$model.hidden], dtype: $dtype, uniform: [-0.1, 0.1]}
      - {values: [0.04], dtype: $dtype}
      - {values: [-3], dtype: int8}
  - name: saturating
    matrix: {dtype: [float16, bfloat16], gamma: [[96], [1, 96]]}
    args:
      - {shape: [3, 5, 96], dtype: $dtype, normal: [0, 1]}
      - {shape: $gamma, dtype: $dtype, normal: [0, 1]}
      - {shape: $gamma, dtype: $dtype, normal: [0, 1]}
      - {values: [0.015], dtype: $dtype}
      - {values: [9], dtype: int8}
      - 0.01
  # The older chips have no bfloat16, and take only rows of whole blocks.
  - name: whole-blocks
    requires: {soc: [Ascend910B, Ascend910_93, Ascend310P, Ascend310B]}
    dims: {d: {size: 96, min: 32, multiple_of: 32}}
    args:
      - {shape: [3, 5, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$d], dtype: float16, normal: [0, 1]}
      - {shape: [$d], dtype: float16, normal: [0, 1]}
      - {values: [0.03], dtype: float16}
      - {values: [9], dtype: int8}
  - name: float32-scale
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [3, 5, 33], dtype: $dtype, normal: [0, 1]}
      - {shape: [33], dtype: $dtype, normal: [0, 1]}
      - {shape: [33], dtype: $dtype, normal: [0, 1]}
      - {values: [0.03], dtype: float32}
      - {values: [9], dtype: float32}
