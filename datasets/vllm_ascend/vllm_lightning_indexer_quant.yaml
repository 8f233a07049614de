op: torch.ops._C_ascend.npu_lightning_indexer_quant
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: paged
    dims: {heads: {size: 64, min: 64, max: 64}}
    args:
      - {shape: [3, $heads, 128], dtype: int8, uniform: [-128, 128]}
      - {shape: [4, 16, 1, 128], dtype: int8, uniform: [-128, 128]}
      - {shape: [3, $heads], dtype: float16, normal: [0, 1]}
      - {shape: [3, $heads], dtype: float16, uniform: [0.01, 0.04]}
      - {shape: [4, 16, 1], dtype: float16, uniform: [0.01, 0.04]}
    kwargs:
      actual_seq_lengths_query: {values: [2, 3], dtype: int32}
      actual_seq_lengths_key: {values: [27, 7], dtype: int32}
      block_table: {values: [[3, 1], [0, 2]], dtype: int32}
      layout_query: TND
      layout_key: PA_BSND
      sparse_count: 16
