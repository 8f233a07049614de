op: torch_npu.npu_fused_infer_attention_score
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models-chunked-prefill
    matrix: {model: [qwen2.5-7b], dtype: [float16, bfloat16]}
    args:
      - {shape: [25, 28, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [6, 128, 512], dtype: $dtype, normal: [0, 1]}
      - {shape: [6, 128, 512], dtype: $dtype, normal: [0, 1]}
    kwargs:
      input_layout: TND
      num_heads: 28
      num_key_value_heads: 4
      scale: 0.0884
      atten_mask: &triangle {shape: [2048, 2048], dtype: bool, pattern: causal}
      sparse_mode: 3
      block_table: {shape: [3, 2], dtype: int32, pattern: permutation}
      block_size: 128
      actual_seq_lengths: [1, 8, 25]
      actual_seq_lengths_kv: [256, 129, 17]
  - name: models-latent-decode
    matrix: {model: [deepseek-v3], layout: [BNSD, BNSD_NBSD]}
    args:
      - {shape: [2, 16, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, 1, 128, 512], dtype: bfloat16, normal: [0, 1], buffer: latent}
      - {shape: [4, 1, 128, 512], dtype: bfloat16, buffer: latent}
    kwargs:
      input_layout: $layout
      num_heads: 16
      num_key_value_heads: 1
      scale: 0.0722
      query_rope: {shape: [2, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
      key_rope: {shape: [4, 1, 128, 64], dtype: bfloat16, normal: [0, 1]}
      block_table: {shape: [2, 2], dtype: int32, pattern: permutation}
      block_size: 128
      actual_seq_lengths_kv: [129, 256]
  - name: models-latent-prefill
    matrix: {model: [deepseek-v3]}
    args:
      - &heads {shape: [23, 2, 128], dtype: bfloat16, normal: [0, 1]}
      - *heads
      - *heads
    kwargs:
      input_layout: TND
      num_heads: 2
      scale: 0.0722
      query_rope: {shape: [23, 2, 64], dtype: bfloat16, normal: [0, 1]}
      key_rope: {shape: [23, 2, 64], dtype: bfloat16, normal: [0, 1]}
      atten_mask: *triangle
      sparse_mode: 3
      actual_seq_lengths: [6, 23]
      actual_seq_lengths_kv: [6, 23]
      softmax_lse_flag: true
  # The Ascend 950 refuses keys and values with strides.
  - name: long-context
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    args:
      - {shape: [1, 4, 1, 64], dtype: float16, normal: [0, 1]}
      - {shape: [1, 1, 4099, 64], dtype: float16, normal: [0, 1], contiguous: true}
      - {shape: [1, 1, 4099, 64], dtype: float16, normal: [0, 1], contiguous: true}
    kwargs: {input_layout: BNSD, num_heads: 4, num_key_value_heads: 1, scale: 0.4, softmax_lse_flag: true}
  - name: layouts
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix:
      dtype: [float16, bfloat16]
      layout:
        - {name: BSH, query: [2, 5, 64], key: [2, 19, 32]}
        - {name: BSND, query: [2, 5, 4, 16], key: [2, 19, 2, 16]}
        - {name: BNSD, query: [2, 4, 5, 16], key: [2, 2, 19, 16]}
        - {name: BNSD_BSND, query: [2, 4, 5, 16], key: [2, 2, 19, 16]}
    args:
      - {shape: $layout.query, dtype: $dtype, normal: [0, 1]}
      - {shape: $layout.key, dtype: $dtype, normal: [0, 1], contiguous: true}
      - {shape: $layout.key, dtype: $dtype, normal: [0, 1], contiguous: true}
    kwargs: {input_layout: $layout.name, num_heads: 4, num_key_value_heads: 2, scale: 0.25, softmax_lse_flag: true}
  # CANN 8.3 takes few head sizes in a packed layout.
  - name: packed
    matrix:
      layout:
        - {name: TND, query: [9, 2], key: [21, 1]}
        - {name: NTD_TND, query: [2, 9], key: [1, 21]}
    dims: {d: {size: 128, min: 128, max: 128}}
    args:
      - {shape: [$layout.query.0, $layout.query.1, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$layout.key.0, $layout.key.1, $d], dtype: bfloat16, normal: [0, 1]}
      # Values with a mean do not cancel, so a wrong scale stands out from bfloat16's rounding.
      - {shape: [$layout.key.0, $layout.key.1, $d], dtype: bfloat16, normal: [1, 1]}
    kwargs:
      input_layout: $layout.name
      num_heads: 2
      num_key_value_heads: 1
      scale: 0.0884
      actual_seq_lengths: [1, 9]
      actual_seq_lengths_kv: [4, 21]
  - name: lengths
    matrix: {sparse_mode: [2, 3, 4]}
    args: &small
      - {shape: [2, 17, 96], dtype: float16, normal: [0, 1]}
      - {shape: [2, 33, 96], dtype: float16, normal: [0, 1]}
      - {shape: [2, 33, 96], dtype: float16, normal: [0, 1]}
    kwargs:
      num_heads: 3
      scale: 0.18
      atten_mask: *triangle
      sparse_mode: $sparse_mode
      pre_tokens: 5
      next_tokens: 1
      actual_seq_lengths: [17, 6]
      actual_seq_lengths_kv: [20, 33]
  - name: mask-and-bias
    args: *small
    kwargs:
      num_heads: 3
      scale: 0.18
      sparse_mode: 1
      atten_mask: {shape: [2, 1, 17, 33], dtype: bool, uniform: [0, 1]}
      pse_shift: {shape: [1, 3, 17, 33], dtype: float16, normal: [0, 1]}
  - name: paged-int8
    matrix: {scales: [[1], [1, 64]]}
    args:
      - {shape: [2, 1, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, 32, 64], dtype: int8, uniform: [-128, 128]}
      - {shape: [4, 32, 64], dtype: int8, uniform: [-128, 128]}
    kwargs:
      num_heads: 4
      num_key_value_heads: 2
      scale: 0.18
      block_table: {shape: [2, 2], dtype: int32, pattern: permutation}
      block_size: 32
      actual_seq_lengths_kv: [33, 7]
      key_antiquant_scale: {shape: $scales, dtype: bfloat16, uniform: [0.005, 0.02]}
      value_antiquant_scale: {shape: $scales, dtype: bfloat16, uniform: [0.005, 0.02]}
      key_antiquant_offset: {shape: $scales, dtype: bfloat16, uniform: [-30, 30]}
      value_antiquant_offset: {shape: $scales, dtype: bfloat16, uniform: [-30, 30]}
  - name: int8-result
    args: *small
    kwargs:
      num_heads: 3
      scale: 0.18
      quant_scale2: {values: [90], dtype: float32}
      quant_offset2: {values: [-7], dtype: float32}
  # An NZ cache needed blocks of 128 before CANN 8.5.
  - name: paged-nz
    requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
    args:
      - {shape: [1, 1, 2, 512], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 32, 16, 16], dtype: float16, normal: [0, 1], buffer: latent}
      - {shape: [2, 1, 32, 16, 16], dtype: float16, buffer: latent}
    kwargs:
      input_layout: BSND
      num_heads: 2
      num_key_value_heads: 1
      scale: 0.04
      query_rope: {shape: [1, 1, 2, 64], dtype: float16, normal: [0, 1]}
      key_rope: {shape: [2, 1, 4, 16, 16], dtype: float16, normal: [0, 1]}
      block_table: {values: [[1, 0]], dtype: int32}
      block_size: 16
      actual_seq_lengths_kv: [19]
  - name: int8-by-token-and-head
    matrix:
      scales:
        - {name: head, mode: 2, shape: [2], dtype: float16}
        - {name: token, mode: 1, shape: [1, 2, 64], dtype: float32}
        - {name: token-and-head, mode: 3, shape: [2, 2, 64], dtype: float32}
        - {name: slot, mode: 4, shape: [4, 32], dtype: float32}
        - {name: slot-and-head, mode: 5, shape: [4, 2, 32], dtype: float32}
    args:
      - {shape: [2, 4, 1, 32], dtype: float16, normal: [0, 1]}
      - {shape: [4, 2, 32, 32], dtype: int8, uniform: [-128, 128]}
      - {shape: [4, 2, 32, 32], dtype: int8, uniform: [-128, 128]}
    kwargs:
      input_layout: BNSD
      num_heads: 4
      num_key_value_heads: 2
      scale: 0.18
      block_table: {shape: [2, 2], dtype: int32, pattern: permutation}
      block_size: 32
      actual_seq_lengths_kv: [33, 7]
      key_antiquant_mode: $scales.mode
      value_antiquant_mode: $scales.mode
      key_antiquant_scale: {shape: $scales.shape, dtype: $scales.dtype, uniform: [0.005, 0.02]}
      value_antiquant_scale: {shape: $scales.shape, dtype: $scales.dtype, uniform: [0.005, 0.02]}
  # Eight int4 values are packed into each int32, so the heads are of size 64.
  - name: int4-cache
    matrix:
      key: [{name: channel, mode: 0, shape: [1, 2, 1, 64], dtype: float16}]
      value:
        - {name: channel, mode: 0, shape: [1, 2, 1, 64], dtype: float16}
        - {name: token, mode: 1, shape: [1, 2, 19], dtype: float32}
    args:
      - {shape: [2, 4, 1, 64], dtype: float16, normal: [0, 1]}
      - {shape: [2, 2, 19, 8], dtype: int32, uniform: [-2147483648, 2147483647]}
      - {shape: [2, 2, 19, 8], dtype: int32, uniform: [-2147483648, 2147483647]}
    kwargs:
      input_layout: BNSD
      num_heads: 4
      num_key_value_heads: 2
      scale: 0.125
      actual_seq_lengths_kv: [19, 7]
      key_antiquant_mode: $key.mode
      value_antiquant_mode: $value.mode
      key_antiquant_scale: {shape: $key.shape, dtype: $key.dtype, uniform: [0.1, 0.3]}
      key_antiquant_offset: {shape: $key.shape, dtype: $key.dtype, uniform: [-2, 2]}
      value_antiquant_scale: {shape: $value.shape, dtype: $value.dtype, uniform: [0.1, 0.3]}
      value_antiquant_offset: {shape: $value.shape, dtype: $value.dtype, uniform: [-2, 2]}
  # Before CANN 8.5, an int8 NZ cache took only a few numbers of heads, of which 10 with 1 is the smallest.
  - name: int8-nz
    dims: {heads: {size: 10, min: 10, max: 10}, kv: {size: 1, min: 1, max: 1}}
    args:
      - {shape: [2, $heads, 1, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, $kv, 4, 128, 32], dtype: int8, uniform: [-128, 128]}
      - {shape: [4, $kv, 4, 128, 32], dtype: int8, uniform: [-128, 128]}
    kwargs:
      input_layout: BNSD
      num_heads: $heads
      num_key_value_heads: $kv
      scale: 0.0884
      inner_precise: 1
      block_table: {shape: [2, 2], dtype: int32, pattern: permutation}
      block_size: 128
      actual_seq_lengths_kv: [129, 7]
      key_antiquant_scale: {shape: [$kv, 1, 128], dtype: bfloat16, uniform: [0.005, 0.02]}
      value_antiquant_scale: {shape: [$kv, 1, 128], dtype: bfloat16, uniform: [0.005, 0.02]}
  # The overload that a captured graph calls. Without the flag, the second tensor of out is not used.
  - name: given-outputs
    matrix: {lse: [{name: wanted, flag: true, shape: [2, 3, 17, 1]}, {name: unwanted, flag: false, shape: [1]}]}
    args: *small
    kwargs:
      num_heads: 3
      scale: 0.18
      softmax_lse_flag: $lse.flag
      out:
        - {shape: [2, 17, 96], dtype: float16, fill: .nan}
        - {shape: $lse.shape, dtype: float32, fill: .nan}
