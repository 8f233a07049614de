op: torch_npu.npu_moe_re_routing
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, hidden: 7168}]}
    args:
      - {shape: [16, $model.hidden], dtype: int8, uniform: [-128, 128]}
      - {values: [[1, 3], [2, 2], [4, 1], [1, 2]], dtype: int64}
    kwargs: {per_token_scales: {shape: [16], dtype: float32, uniform: [0.01, 0.03]}}
  - name: awkward
    matrix: {counts: [int32, int64]}
    args:
      - {shape: [11, 17], dtype: float16, normal: [0, 1]}
      - {values: [[1, 3, 2], [2, 2, 1]], dtype: $counts}
