op: torch_npu.npu_incre_flash_attention
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [qwen2.5-7b], dtype: [float16, bfloat16]}
    args:
      - {shape: [2, 1, 3584], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 128, 512], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 128, 512], dtype: $dtype, normal: [0, 1]}
    kwargs:
      num_heads: 28
      num_key_value_heads: 4
      scale_value: 0.0884
      block_table: {shape: [2, 2], dtype: int32, pattern: permutation}
      block_size: 128
      actual_seq_lengths: [129, 256]
  - name: layouts
    matrix:
      dtype: [float16, bfloat16]
      layout:
        - {name: BSH, query: [2, 1, 64], key: [2, 19, 32]}
        - {name: BSND, query: [2, 1, 4, 16], key: [2, 19, 2, 16]}
        - {name: BNSD, query: [2, 4, 1, 16], key: [2, 2, 19, 16]}
    args:
      - {shape: $layout.query, dtype: $dtype, normal: [0, 1]}
      - {shape: $layout.key, dtype: $dtype, normal: [0, 1]}
      - {shape: $layout.key, dtype: $dtype, normal: [0, 1]}
    kwargs:
      num_heads: 4
      num_key_value_heads: 2
      scale_value: 0.25
      input_layout: $layout.name
      actual_seq_lengths: [1, 18]
  - name: mask-and-bias
    matrix: {mask: [[2, 33], [2, 1, 1, 33]]}
    args:
      - {shape: [2, 1, 48], dtype: float16, normal: [0, 1]}
      - {shape: [2, 33, 48], dtype: float16, normal: [0, 1]}
      - {shape: [2, 33, 48], dtype: float16, normal: [0, 1]}
    kwargs:
      num_heads: 3
      scale_value: 0.25
      inner_precise: 0
      atten_mask: {shape: $mask, dtype: bool, uniform: [0, 1]}
      pse_shift: {shape: [2, 3, 1, 33], dtype: float16, normal: [0, 1]}
  - name: paged-int8
    args:
      - {shape: [2, 4, 1, 32], dtype: float16, normal: [0, 1]}
      - {shape: [4, 2, 32, 32], dtype: int8, uniform: [-128, 128]}
      - {shape: [4, 2, 32, 32], dtype: int8, uniform: [-128, 128]}
    kwargs:
      num_heads: 4
      num_key_value_heads: 2
      scale_value: 0.18
      input_layout: BNSD
      inner_precise: 0
      block_table: {shape: [2, 2], dtype: int32, pattern: permutation}
      block_size: 32
      actual_seq_lengths: [33, 7]
      antiquant_scale: {shape: [2, 2, 1, 32], dtype: float16, uniform: [0.005, 0.02]}
      antiquant_offset: {shape: [2, 2, 1, 32], dtype: float16, uniform: [-9, 9]}
  # The 310P takes only float16 queries, and no bias.
  - name: whole-blocks
    requires: {soc: [Ascend910B, Ascend910_93, Ascend310P]}
    dims: {b: {size: 2, max: 256}, heads: 2, keys: {size: 128, min: 1, max: 65536}, d: {size: 64, multiple_of: 16}}
    args:
      - {shape: [$b, $heads, 1, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$b, $heads, $keys, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$b, $heads, $keys, $d], dtype: float16, normal: [0, 1]}
    kwargs: {num_heads: $heads, scale_value: 0.125, input_layout: BNSD}
