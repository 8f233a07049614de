op: torch_npu.npu_gemma_rms_norm
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: gemma2-9b, hidden: 3584}, {name: qwen3-next, hidden: 2048}], dtype: [float16, bfloat16]}
    args:
      - {shape: [16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: $dtype, normal: [0, 0.1]}
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], hidden: [3, 17, 129]}
    args:
      - {shape: [3, 5, $hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$hidden], dtype: $dtype, normal: [0, 1]}
      - 0.01
