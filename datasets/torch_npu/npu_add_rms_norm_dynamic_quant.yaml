op: torch_npu.npu_add_rms_norm_dynamic_quant
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, hidden: 7168}], dtype: [float16, bfloat16]}
    args:
      - {shape: [16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: $dtype, uniform: [0.5, 1.5]}
    kwargs: {output_mask: [true, false]}
  - name: two-results
    matrix: {dtype: [float16, bfloat16]}
    args: &operands
      - {shape: [3, 5, 33], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 5, 33], dtype: $dtype, normal: [0, 1]}
      - {shape: [33], dtype: $dtype, normal: [0, 1]}
    kwargs:
      smooth_scale1: {shape: [33], dtype: $dtype, uniform: [0.5, 2]}
      smooth_scale2: {shape: [33], dtype: $dtype, uniform: [0.5, 2]}
      beta: {shape: [33], dtype: $dtype, normal: [0, 1]}
      epsilon: 0.01
      output_mask: [true, true]
  - name: one-result
    matrix: {dtype: [float16], mask: [[true, false], [false, true]]}
    args: *operands
    kwargs: {output_mask: $mask}
  # The Ascend950 has had this operator since CANN 9.1. It ignores output_mask, and gives a result for each scale.
  - name: ascend950
    requires: {soc: [Ascend950], cann: "9.1"}
    matrix: {dtype: [float16, bfloat16]}
    args: *operands
    kwargs:
      smooth_scale1: {shape: [33], dtype: $dtype, uniform: [0.5, 2]}
      smooth_scale2: {shape: [33], dtype: $dtype, uniform: [0.5, 2]}
      output_mask: [true, true]
