op: torch_npu.npu_lightning_indexer
requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
cases:
  # CANN 8.5 takes 64 heads and no fewer.
  - name: batch
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16], mode: [0, 3]}
    args:
      - {shape: [2, 3, 8, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [2, 12, 1, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [2, 3, 8], dtype: $dtype, normal: [0, 1]}
    kwargs:
      actual_seq_lengths_query: {values: [3, 2], dtype: int32}
      actual_seq_lengths_key: {values: [12, 5], dtype: int32}
      sparse_count: 8
      sparse_mode: $mode
  - name: packed
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
    args:
      - {shape: [4, 8, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [20, 1, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, 8], dtype: float32, normal: [0, 1]}
    kwargs:
      actual_seq_lengths_query: {values: [1, 4], dtype: int32}
      actual_seq_lengths_key: {values: [9, 20], dtype: int32}
      layout_query: TND
      layout_key: TND
      sparse_count: 8
  - name: paged
    dims: {heads: {size: 64, min: 64, max: 64}}
    args:
      - {shape: [3, $heads, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, 16, 1, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [3, $heads], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      actual_seq_lengths_query: {values: [2, 3], dtype: int32}
      actual_seq_lengths_key: {values: [27, 7], dtype: int32}
      block_table: {values: [[3, 1], [0, 2]], dtype: int32}
      layout_query: TND
      layout_key: PA_BSND
      sparse_count: 16
