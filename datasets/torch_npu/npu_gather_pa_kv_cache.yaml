op: torch_npu.npu_gather_pa_kv_cache
requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
# CANN 9.0 takes no tensor with strides.
cases:
  - name: models
    matrix: {model: [deepseek-v3]}
    args:
      - {shape: [4, 128, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, 128, 1, 64], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 2], dtype: int32, pattern: permutation}
      - {values: [130, 31], dtype: int32}
      - {shape: [161, 1, 512], dtype: bfloat16, fill: .nan}
      - {shape: [161, 1, 64], dtype: bfloat16, fill: .nan}
  - name: awkward
    matrix:
      lengths: [{name: counts, totals: false, list: [17, 1, 16]}, {name: totals, totals: true, list: [0, 17, 18, 34]}]
      offset: [{name: none, value: null}, {name: blocks, value: {values: [16, 32, 0], dtype: int32, contiguous: true}}]
    # The output has exactly the rows that the lengths ask for. The A2 copies a token in units of 32 bytes.
    dims: {tokens: {size: 34, min: 34, max: 34}, k: {size: 32, multiple_of: 16}, v: {size: 16, multiple_of: 16}}
    args:
      - {shape: [9, 16, 3, $k], dtype: float16, normal: [0, 1], contiguous: true}
      - {shape: [9, 16, 3, $v], dtype: float16, normal: [0, 1], contiguous: true}
      - {shape: [3, 3], dtype: int32, pattern: permutation, contiguous: true}
      - {values: $lengths.list, dtype: int32, contiguous: true}
      - {shape: [$tokens, 3, $k], dtype: float16, fill: .nan, contiguous: true}
      - {shape: [$tokens, 3, $v], dtype: float16, fill: .nan, contiguous: true}
    kwargs: {is_seq_lens_cumsum: $lengths.totals, seq_offset: $offset.value}
  # torch_npu tells an NZ cache by its storage format. Two int4 values to a byte are read as int8 is.
  - name: nz
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
    matrix: {cache: [{name: float16, tile: 16}, {name: int8, tile: 32}]}
    dims: {tokens: {size: 34, min: 1}, tiles: 3, block: {size: 16, multiple_of: 16}}
    args:
      - &tiled {shape: [9, $tiles, $block, $cache.tile], dtype: $cache.name, uniform: [-99, 99], format: FRACTAL_NZ}
      - *tiled
      - {shape: [3, 3], dtype: int32, pattern: permutation, contiguous: true}
      - {values: [17, 1, 16], dtype: int32, lengths: {sum: $tokens}, contiguous: true}
      - &rows {shape: [$tokens, $tiles*$cache.tile], dtype: $cache.name, fill: 0, contiguous: true}
      - *rows
