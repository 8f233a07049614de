op: torch_npu._npu_reshape_and_cache_siso
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, size: 576}], dtype: [float16, bfloat16]}
    args:
      - {shape: [6, 1, $model.size], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 128, 1, $model.size], dtype: $dtype, normal: [0, 1]}
      - {values: [383, 0, 127, 128, 200, 201], dtype: int32}
  - name: padding-slots
    dims: {tokens: {size: 5, min: 1}, heads: {size: 3, min: 1}, d: 32, blocks: 3, block: 16}
    args:
      - {shape: [$tokens, $heads, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$blocks, $block, $heads, $d], dtype: float16, normal: [0, 1]}
      - shape: [$tokens]
        dtype: int32
        values: [46, -1, 0, 16, -1]
        indices: {below: $blocks*$block, distinct: true, padding: -1}
