op: torch.ops._C_ascend.npu_sparse_flash_attention
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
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
      return_softmax_lse: true
