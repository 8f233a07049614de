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
