op: torch_npu.npu_scatter_pa_kv_cache
# cache_mode came with CANN 9.0. Before it, every cache was PA_NZ.
requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
# CANN 9.0 takes no tensor with strides.
cases:
  - name: models
    matrix:
      model: [qwen2.5-7b]
      cache: [{name: Norm, shape: [3, 128, 4, 128]}, {name: PA_NZ, shape: [3, 32, 128, 16]}]
    args:
      - {shape: [6, 4, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [6, 4, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: $cache.shape, dtype: bfloat16, normal: [0, 1]}
      - {shape: $cache.shape, dtype: bfloat16, normal: [0, 1]}
      - {values: [383, 0, 127, 128, 200, 201], dtype: int32}
    kwargs: {cache_mode: $cache.name}
  - name: awkward
    matrix: {slots: [int32, int64]}
    dims: &plain {tokens: 5, heads: 3, d: 32, blocks: 3, block: 16}
    args:
      - {shape: [$tokens, $heads, $d], dtype: float16, uniform: [-99, 99], contiguous: true}
      - {shape: [$tokens, $heads, $d], dtype: float16, uniform: [-99, 99], contiguous: true}
      - {shape: [$blocks, $block, $heads, $d], dtype: float16, uniform: [-99, 99], contiguous: true}
      - {shape: [$blocks, $block, $heads, $d], dtype: float16, uniform: [-99, 99], contiguous: true}
      - shape: [$tokens]
        dtype: $slots
        values: [47, 15, 0, 16, 33]
        indices: &valid {below: $blocks*$block, distinct: true}
        contiguous: true
    kwargs: {cache_mode: Norm}
  - name: nz
    matrix: {slots: [int32, int64]}
    dims: &nz {tokens: 5, heads: 3, d: {size: 32, multiple_of: 32}, blocks: 3, block: {size: 16, multiple_of: 16}}
    args:
      - &halves {shape: [$tokens, $heads, $d], dtype: float16, uniform: [-99, 99], contiguous: true}
      - *halves
      - &half-tiles {shape: [$blocks, $heads*$d/16, $block, 16], dtype: float16, uniform: [-99, 99], contiguous: true}
      - *half-tiles
      - {shape: [$tokens], dtype: $slots, values: [47, 15, 0, 16, 33], indices: *valid, contiguous: true}
    kwargs: {cache_mode: PA_NZ}
  # Two int4 values to a byte are stored in the same way.
  - name: nz-int8
    dims: *nz
    args:
      - &bytes {shape: [$tokens, $heads, $d], dtype: int8, uniform: [-128, 128], contiguous: true}
      - *bytes
      - &byte-tiles {shape: [$blocks, $heads*$d/32, $block, 32], dtype: int8, uniform: [-128, 128], contiguous: true}
      - *byte-tiles
      - &slots {shape: [$tokens], dtype: int32, indices: *valid, contiguous: true}
    kwargs: {cache_mode: PA_NZ}
  - name: nz-format
    requires: {soc: [Ascend910B, Ascend910_93]}
    dims: *nz
    args:
      - *halves
      - *halves
      - &stored {shape: [$blocks, $heads*$d/16, $block, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - *stored
      - *slots
  # This is the shape in which npu_fused_infer_attention_score reads an NZ cache.
  - name: nz-by-head
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.1"}
    dims: *nz
    args:
      - *bytes
      - *bytes
      - &by-head {shape: [$blocks, $heads, $d/32, $block, 32], dtype: int8, uniform: [-128, 128], contiguous: true}
      - *by-head
      - *slots
    kwargs: {cache_mode: PA_NZ}
  # Eight int4 values are packed into each int32.
  - name: packed-int4
    requires: {soc: [Ascend950], cann: "9.0"}
    dims: *plain
    args:
      - &words {shape: [$tokens, $heads, $d], dtype: int32, uniform: [-99999999, 99999999], contiguous: true}
      - *words
      - &blocks {shape: [$blocks, $block, $heads, $d], dtype: int32, uniform: [-99999999, 99999999], contiguous: true}
      - *blocks
      - *slots
    kwargs: {cache_mode: Norm}
