op: torch_npu._npu_paged_attention
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: qwen2.5-7b, heads: 28, kv: 4}], dtype: [float16, bfloat16]}
    args:
      - {shape: [3, $model.heads, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [6, 128, $model.kv, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [6, 128, $model.kv, 128], dtype: $dtype, normal: [0, 1]}
      - $model.kv
      - $model.heads
      - 0.0884
      - {shape: [3, 2], dtype: int32, pattern: permutation}
      - {values: [256, 129, 1], dtype: int32, host: true}
      - {shape: [3, $model.heads, 128], dtype: $dtype, fill: .nan}
  - name: awkward
    matrix: {dtype: [float16, bfloat16], kv: [1, 2, 6]}
    dims: {b: 3, pages: 3, block: {size: 16, multiple_of: 16}, d: {size: 32, multiple_of: 16}}
    args:
      - {shape: [$b, 6, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$b*$pages, $block, $kv, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$b*$pages, $block, $kv, $d], dtype: $dtype, normal: [0, 1]}
      - $kv
      - 6
      - 0.18
      - &table {shape: [$b, $pages], dtype: int32, indices: {below: $b*$pages, distinct: true}}
      - {shape: [$b], values: [33, 16, 5], dtype: int32, host: true, lengths: {max: $pages*$block}}
      - {shape: [$b, 6, $d], dtype: $dtype, fill: .nan}
  # The 310P reads the lengths on the card, and takes up to 2000 sequences.
  - name: nz
    requires: {soc: [Ascend310P]}
    dims: {b: {size: 3, max: 2000}, pages: 3, block: {size: 16, multiple_of: 16}, d: {size: 32, multiple_of: 16}}
    args:
      - {shape: [$b, 6, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$b*$pages, $d/8, $block, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - {shape: [$b*$pages, $d/8, $block, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - 2
      - 6
      - 0.18
      - *table
      - {shape: [$b], values: [33, 16, 5], dtype: int32, lengths: {max: $pages*$block}}
      - {shape: [$b, 6, $d], dtype: float16, fill: .nan}
