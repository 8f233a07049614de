op: torch_npu.npu_sparse_flash_attention
requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
cases:
  - name: batch
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
    matrix: {dtype: [float16, bfloat16], mode: [0, 3]}
    args:
      - {shape: [1, 2, 2, 512], dtype: $dtype, normal: [0, 1]}
      - {shape: [1, 8, 1, 512], dtype: $dtype, normal: [0, 1], buffer: latent}
      - {shape: [1, 8, 1, 512], dtype: $dtype, buffer: latent}
      - {values: [[[[7, 0, 5, -1]], [[7, 1, 3, 2]]]], dtype: int32}
      - 0.04
    kwargs:
      query_rope: {shape: [1, 2, 2, 64], dtype: $dtype, normal: [0, 1]}
      key_rope: {shape: [1, 8, 1, 64], dtype: $dtype, normal: [0, 1]}
      sparse_mode: $mode
      attention_mode: 2
      return_softmax_lse: true
  - name: paged-blocks
    args:
      - {shape: [3, 4, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [3, 16, 1, 512], dtype: bfloat16, normal: [0, 1], buffer: latent}
      - {shape: [3, 16, 1, 512], dtype: bfloat16, buffer: latent}
      - {values: [[[5, 0, -1]], [[1, 4, 5]], [[1, 0, -1]]], dtype: int32}
      - 0.04
    kwargs:
      query_rope: {shape: [3, 4, 64], dtype: bfloat16, normal: [0, 1]}
      key_rope: {shape: [3, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
      actual_seq_lengths_query: {values: [2, 3], dtype: int32}
      actual_seq_lengths_kv: {values: [23, 6], dtype: int32}
      block_table: {values: [[2, 0], [1, 0]], dtype: int32}
      layout_query: TND
      layout_kv: PA_BSND
      sparse_block_size: 4
      attention_mode: 2
