op: torch_npu.npu_scatter_pa_cache
requires: {soc: [Ascend950], cann: "9.0"}
cases:
  - name: models
    matrix: {model: [minimax-m3-indexer]}
    args:
      - {shape: [6, 1, 128], dtype: bfloat16, normal: [0, 1]}
      - {values: [383, 0, 127, 128, 200, 201], dtype: int64}
    kwargs: {key_cache: {shape: [3, 128, 1, 128], dtype: bfloat16, normal: [0, 1]}}
  - name: awkward
    matrix: {dtype: [float16, float32, int8]}
    dims: {tokens: {size: 5, min: 1}, heads: 3, d: 24, blocks: 3, block: 16}
    args:
      - {shape: [$tokens, $heads, $d], dtype: $dtype, uniform: [-99, 99]}
      - {shape: [$tokens], dtype: int32, indices: {below: $blocks*$block, distinct: true}}
    kwargs: {key_cache: {shape: [$blocks, $block, $heads, $d], dtype: $dtype, uniform: [-99, 99]}}
