# Modes that have a reference but no built-in case. Most need a weight in an NZ format that `format:` cannot ask for.
cases:
  - name: float8
    op: torch_npu.npu_anti_quant
    args: [{shape: [5, 33], dtype: float8_e4m3fn, normal: [0, 1]}, {shape: [33], dtype: float32, uniform: [0.1, 0.5]}]
    kwargs: {offset: {shape: [33], dtype: float32, normal: [0, 1]}}
  - name: first-axis
    op: torch_npu.npu_anti_mx_quant
    args: [{shape: [70, 3], dtype: float8_e4m3fn, normal: [0, 1]}, {shape: [2, 3, 2], dtype: uint8, uniform: [124, 130]}]
    kwargs: {src_type: 292, axis: 0}
  - name: mxfp4-weights
    op: torch_npu.npu_grouped_matmul
    args:
      - [{shape: [7, 64], dtype: bfloat16, normal: [0, 1]}]
      - [{shape: [3, 64, 8], dtype: float32, normal: [0, 1]}]
    kwargs:
      antiquant_scale: [{shape: [3, 2, 64], dtype: uint8, uniform: [124, 130]}]
      group_list: {values: [2, 2, 7], dtype: int64}
      split_item: 3
      group_type: 0
      output_dtype: bfloat16
  - name: mxfp8-by-mxfp4
    op: torch_npu.npu_grouped_matmul
    args:
      - [{shape: [7, 128], dtype: float8_e4m3fn, normal: [0, 1]}]
      - [{shape: [3, 64, 64], strides: [4096, 1, 64], dtype: uint8, uniform: [0, 256]}]
    kwargs:
      antiquant_scale: [{shape: [3, 2, 64, 2], strides: [256, 2, 4, 1], dtype: uint8, uniform: [124, 130]}]
      per_token_scale: [{shape: [7, 2, 2], dtype: uint8, uniform: [124, 130]}]
      group_list: {values: [2, 2, 7], dtype: int64}
      split_item: 2
      group_type: 0
      output_dtype: bfloat16
      x_dtype: float8_e4m3fn
      weight_dtype: 296
      per_token_scale_dtype: 293
  - name: mxfp8-by-mxfp4-gated
    op: torch_npu.npu_grouped_matmul_swiglu_quant_v2
    args:
      - {shape: [7, 128], dtype: float8_e4m3fn, normal: [0, 1]}
      - [{shape: [3, 64, 128], strides: [8192, 1, 64], dtype: uint8, uniform: [0, 256]}]
      - [{shape: [3, 2, 128, 2], strides: [512, 2, 4, 1], dtype: uint8, uniform: [120, 124]}]
      - {shape: [7, 2, 2], dtype: uint8, uniform: [126, 129]}
      - {values: [2, 2, 7], dtype: int64}
    kwargs:
      dequant_mode: 2
      quant_mode: 2
      quant_dtype: float8_e4m3fn
      weight_dtype: 296
      weight_scale_dtype: 293
      x_scale_dtype: 293
  - name: w4a8-in-tiles
    op: torch_npu.npu_grouped_matmul_swiglu_quant
    args:
      - {shape: [7, 256], dtype: int8, uniform: [-128, 128]}
      - {shape: [3, 2, 16, 16, 8], dtype: int32, uniform: [-2147483648, 2147483648]}
      - {values: [2, 2, 7], dtype: int64}
      - {shape: [3, 128], dtype: int64, uniform: [989855744, 1006632960]}
      - {shape: [7], dtype: float32, uniform: [0.01, 0.03]}
    kwargs: {bias: {shape: [3, 128], dtype: float32, normal: [0, 9]}}
  - name: scales-by-batch
    op: torch_npu.npu_quant_matmul
    args:
      - {shape: [2, 5, 96], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [2, 96, 16], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [2, 2, 16, 2], dtype: uint8, uniform: [124, 130]}
    kwargs:
      pertoken_scale: {shape: [2, 5, 2, 2], dtype: uint8, uniform: [124, 130]}
      scale_dtype: 293
      pertoken_scale_dtype: 293
      group_sizes: [1, 1, 32]
      output_dtype: bfloat16
