op: torch_npu.npu_dynamic_block_quant
requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
cases:
  - name: rows
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [3, 300], dtype: $dtype, normal: [0, 1]}
  - name: min-scale
    args:
      - {shape: [2, 2, 128], dtype: float16, normal: [0, 1]}
    kwargs:
      min_scale: 50.0
  - name: float8
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix:
      dtype: [float16, bfloat16]
      block:
        - {name: activations, rows: 1, columns: 128, type: float8_e4m3fn}
        - {name: weights, rows: 128, columns: 128, type: float8_e4m3fn}
        - {name: narrow, rows: 256, columns: 64, type: float8_e5m2}
    args:
      - {shape: [130, 136], dtype: $dtype, normal: [0, 1]}
    kwargs: {dst_type: $block.type, row_block_size: $block.rows, col_block_size: $block.columns}
