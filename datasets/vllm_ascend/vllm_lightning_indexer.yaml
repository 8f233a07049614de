op: torch.ops._C_ascend.npu_lightning_indexer
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: paged
    args:
      - {shape: [3, 16, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, 16, 1, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [3, 16], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      actual_seq_lengths_query: {values: [2, 3], dtype: int32}
      actual_seq_lengths_key: {values: [27, 7], dtype: int32}
      block_table: {values: [[3, 1], [0, 2]], dtype: int32}
      layout_query: TND
      layout_key: PA_BSND
      sparse_count: 16
