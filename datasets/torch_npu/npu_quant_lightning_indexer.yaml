op: torch_npu.npu_quant_lightning_indexer
requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
cases:
  - name: paged
    dims: {heads: {size: 64, min: 64, max: 64}}
    args:
      - {shape: [3, $heads, 128], dtype: int8, uniform: [-128, 128]}
      - {shape: [4, 16, 1, 128], dtype: int8, uniform: [-128, 128]}
      - {shape: [3, $heads], dtype: float16, normal: [0, 1]}
      - {shape: [3, $heads], dtype: float16, uniform: [0.01, 0.04]}
      - {shape: [4, 16, 1], dtype: float16, uniform: [0.01, 0.04]}
      - 0
      - 0
    kwargs:
      actual_seq_lengths_query: {values: [2, 3], dtype: int32}
      actual_seq_lengths_key: {values: [27, 7], dtype: int32}
      block_table: {values: [[3, 1], [0, 2]], dtype: int32}
      layout_query: TND
      layout_key: PA_BSND
      sparse_count: 16
  # Before CANN 9.1 there must be 64 heads.
  - name: batch
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
    matrix: {mode: [0, 3]}
    args:
      - {shape: [2, 3, 16, 128], dtype: int8, uniform: [-128, 128]}
      - {shape: [2, 12, 1, 128], dtype: int8, uniform: [-128, 128]}
      - {shape: [2, 3, 16], dtype: float16, normal: [0, 1]}
      - {shape: [2, 3, 16], dtype: float16, uniform: [0.01, 0.04]}
      - {shape: [2, 12, 1], dtype: float16, uniform: [0.01, 0.04]}
      - 0
      - 0
    kwargs:
      actual_seq_lengths_query: {values: [3, 2], dtype: int32}
      actual_seq_lengths_key: {values: [12, 5], dtype: int32}
      sparse_count: 8
      sparse_mode: $mode
  # The 950 ranks scores that are rounded to bfloat16. With few keys to choose, few of those are nearly tied.
  - name: float8
    requires: {soc: [Ascend950], cann: "9.1"}
    args:
      - {shape: [3, 64, 128], dtype: float8_e4m3fn, normal: [0, 16]}
      - {shape: [4, 16, 1, 128], dtype: float8_e4m3fn, normal: [0, 16]}
      - {shape: [3, 64], dtype: bfloat16, normal: [0, 1]}
      - {shape: [3, 64], dtype: float32, uniform: [0.01, 0.04]}
      - {shape: [4, 16, 1], dtype: float32, uniform: [0.01, 0.04]}
      - 0
      - 0
    kwargs:
      actual_seq_lengths_query: {values: [2, 3], dtype: int32}
      actual_seq_lengths_key: {values: [18, 3], dtype: int32}
      block_table: {values: [[3, 1], [0, 2]], dtype: int32}
      layout_query: TND
      layout_key: PA_BSND
      sparse_count: 4
