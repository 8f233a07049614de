op: torch_npu.npu_attention_update
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  # 16-bit outputs came with CANN 8.5.
  - name: models
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
    matrix: {model: [{name: deepseek-v3, rows: 128, size: 512}], dtype: [float16, bfloat16, float32]}
    args:
      - [&lse {shape: [$model.rows], dtype: float32, normal: [8, 2]}, *lse]
      - [&part {shape: [$model.rows, $model.size], dtype: $dtype, normal: [0, 1]}, *part]
      - 0
  - name: exponential-overflows
    matrix: {dtype: [float32], update_type: [0, 1]}
    args:
      - [&large {shape: [7], dtype: float32, normal: [100, 2]}, *large, *large]
      - [&small {shape: [7, 24], dtype: $dtype, normal: [0, 1]}, *small, *small]
      - $update_type
  # Before CANN 9.0, torch_npu gave the joint log-sum-exp the dtype of the outputs.
  - name: awkward
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16]}
    args:
      - [&near {shape: [7], dtype: float32, normal: [0, 1]}, *near, *near]
      - [*small, *small, *small]
      - 1
