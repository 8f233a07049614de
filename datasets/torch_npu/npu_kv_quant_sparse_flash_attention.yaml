# A token of the cache is 512 quantised values, 64 16-bit ones and four float32 scales. The key fills all its bytes with
# numbers that are finite and moderate in those types. The value then writes the quantised part over the same buffer.
op: torch_npu.npu_kv_quant_sparse_flash_attention
requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
cases:
  - name: tokens
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [3, 4, 576], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 16, 1, 656], dtype: int8, uniform: [60, 64], buffer: cache}
      - {shape: [3, 16, 1, 512], dtype: int8, uniform: [-4, 5], buffer: cache, strides: [10496, 656, 656, 1]}
      - {values: [[[21, 0, 7, -1]], [[22, 4, 16, 15]], [[1, 0, 5, -1]]], dtype: int32}
      - 0.1
      - 2
      - 2
    kwargs:
      actual_seq_lengths_query: {values: [2, 3], dtype: int32}
      actual_seq_lengths_kv: {values: [23, 6], dtype: int32}
      block_table: {values: [[2, 0], [1, 0]], dtype: int32}
      layout_query: TND
      layout_kv: PA_BSND
      attention_mode: 2
  - name: blocks
    args:
      - {shape: [3, 4, 576], dtype: bfloat16, normal: [0, 1]}
      - {shape: [3, 16, 1, 656], dtype: int8, uniform: [60, 64], buffer: cache}
      - {shape: [3, 16, 1, 512], dtype: int8, uniform: [-128, 128], buffer: cache, strides: [10496, 656, 656, 1]}
      - {values: [[[5, 0, -1]], [[1, 4, 5]], [[1, 0, -1]]], dtype: int32}
      - 0.002
      - 2
      - 2
    kwargs:
      actual_seq_lengths_query: {values: [2, 3], dtype: int32}
      actual_seq_lengths_kv: {values: [23, 6], dtype: int32}
      block_table: {values: [[2, 0], [1, 0]], dtype: int32}
      layout_query: TND
      layout_kv: PA_BSND
      attention_mode: 2
      sparse_block_size: 4
  - name: float8
    requires: {soc: [Ascend950], cann: "9.1"}
    args:
      - {shape: [3, 4, 576], dtype: bfloat16, normal: [0, 1]}
      - {shape: [3, 16, 1, 656], dtype: float8_e4m3fn, uniform: [1.5, 1.875], buffer: cache}
      - {shape: [3, 16, 1, 512], dtype: float8_e4m3fn, uniform: [-4, 4], buffer: cache, strides: [10496, 656, 656, 1]}
      - {values: [[[21, 0, 7, -1]], [[22, 4, 16, 15]], [[1, 0, 5, -1]]], dtype: int32}
      - 0.1
      - 2
      - 2
    kwargs:
      actual_seq_lengths_query: {values: [2, 3], dtype: int32}
      actual_seq_lengths_kv: {values: [23, 6], dtype: int32}
      block_table: {values: [[2, 0], [1, 0]], dtype: int32}
      layout_query: TND
      layout_kv: PA_BSND
      attention_mode: 2
