op: torch_npu.npu_moe_re_routing
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
# On the A2 and A3, a token has fewer than 16384 values.
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, hidden: 7168}]}
    dims: {h: {size: $model.hidden, min: 1, max: 16383}}
    args:
      - {shape: [16, $h], dtype: int8, uniform: [-128, 128]}
      - {values: [[1, 3], [2, 2], [4, 1], [1, 2]], dtype: int64}
    kwargs: {per_token_scales: {shape: [16], dtype: float32, uniform: [0.01, 0.03]}}
  - name: awkward
    matrix: {counts: [int32, int64]}
    dims: {h: {size: 17, min: 1, max: 16383}}
    args:
      - {shape: [11, $h], dtype: float16, normal: [0, 1]}
      - {values: [[1, 3, 2], [2, 2, 1]], dtype: $counts}
