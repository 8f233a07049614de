op: torch_npu.npu_quant_matmul
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix:
      model: [{name: qwen2.5-7b-kv, k: 3584, n: 512}, {name: deepseek-v3-kv, k: 7168, n: 576}]
      format: [ND, FRACTAL_NZ]
    args:
      - {shape: [16, $model.k], dtype: int8, uniform: [-128, 128]}
      - {shape: [$model.k, $model.n], dtype: int8, uniform: [-128, 128], format: $format}
      - {shape: [$model.n], dtype: bfloat16, uniform: [0.0005, 0.001]}
    kwargs: {pertoken_scale: {shape: [16], dtype: float32, uniform: [0.01, 0.03]}, output_dtype: bfloat16}
  - name: integer-bias
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix: {dtype: [int8, int32, float16, bfloat16], scales: [1, 19]}
    args:
      - {shape: [2, 5, 33], dtype: int8, uniform: [-128, 128]}
      - {shape: [33, 19], dtype: int8, uniform: [-128, 128]}
      - {shape: [$scales], dtype: float32, uniform: [0.001, 0.003]}
    kwargs: {bias: {shape: [19], dtype: int32, uniform: [-9000, 9000]}, output_dtype: $dtype}
  - name: floating-bias
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [5, 33], dtype: int8, uniform: [-128, 128]}
      - {shape: [33, 19], strides: [1, 33], dtype: int8, uniform: [-128, 128]}
      - {shape: [19], dtype: float32, uniform: [0.001, 0.003]}
    kwargs:
      pertoken_scale: {shape: [5], dtype: float32, uniform: [0.01, 0.03]}
      bias: {shape: [19], dtype: float32, normal: [0, 1]}
      output_dtype: $dtype
  - name: offset
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    args:
      - {shape: [5, 33], dtype: int8, uniform: [-128, 128]}
      - {shape: [33, 19], dtype: int8, uniform: [-128, 128]}
      - {shape: [19], dtype: float32, uniform: [0.001, 0.003]}
    kwargs: {offset: {shape: [19], dtype: float32, uniform: [-20, 20]}}
  - name: int4
    matrix:
      weight: [{name: plain, shape: [64, 2], strides: [2, 1]}, {name: transposed, shape: [8, 16], strides: [1, 8]}]
    args:
      - {shape: [5, 8], dtype: int32, uniform: [-2147483648, 2147483648]}
      - {shape: $weight.shape, strides: $weight.strides, dtype: int32, uniform: [-2147483648, 2147483648]}
      - {shape: [16], dtype: float32, uniform: [0.01, 0.03]}
    kwargs: {output_dtype: float16}
  # The 310P takes no scale by token, and gives only these dtypes.
  - name: packed-scale
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P]}
    matrix: {dtype: [int8, float16]}
    args:
      - {shape: [16, 64], dtype: int8, uniform: [-128, 128]}
      - {shape: [64, 32], dtype: int8, uniform: [-128, 128]}
      - {shape: [32], dtype: float32, uniform: [0.001, 0.003]}
    kwargs: {bias: {shape: [32], dtype: int32, uniform: [-9000, 9000]}, output_dtype: $dtype}
  - name: mxfp8
    matrix: {dtype: [float8_e4m3fn, float8_e5m2]}
    requires: {soc: [Ascend950], cann: "9.0"}
    args:
      - {shape: [5, 96], dtype: $dtype, normal: [0, 1]}
      - {shape: [96, 16], dtype: $dtype, normal: [0, 1], strides: [1, 96]}
      - {shape: [2, 16, 2], dtype: uint8, uniform: [124, 130], strides: [2, 4, 1]}
    kwargs:
      pertoken_scale: {shape: [5, 2, 2], dtype: uint8, uniform: [124, 130]}
      scale_dtype: 293
      pertoken_scale_dtype: 293
      group_sizes: [1, 1, 32]
      output_dtype: torch.bfloat16
      bias: {shape: [16], dtype: float32, normal: [0, 1]}
  - name: mxfp4
    requires: {soc: [Ascend950], cann: "9.0"}
    args:
      - {shape: [5, 64], dtype: uint8, uniform: [0, 256]}
      - {shape: [64, 16], dtype: uint8, uniform: [0, 256], strides: [1, 64]}
      - {shape: [2, 16, 2], dtype: uint8, uniform: [124, 130], strides: [2, 4, 1]}
    kwargs:
      pertoken_scale: {shape: [5, 2, 2], dtype: uint8, uniform: [124, 130]}
      scale_dtype: 293
      pertoken_scale_dtype: 293
      group_sizes: [1, 1, 32]
      output_dtype: torch.bfloat16
      x1_dtype: 296
      x2_dtype: 296
