op: torch_npu.npu_quant_matmul
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix:
      model: [{name: qwen2.5-7b-kv, k: 3584, n: 512}, {name: deepseek-v3-kv, k: 7168, n: 576}]
      format: [ND, FRACTAL_NZ]
    # Neither side of an NZ matrix may be 1.
    dims: {k: {size: $model.k, min: 2}, n: {size: $model.n, min: 2}}
    args:
      - {shape: [16, $k], dtype: int8, uniform: [-128, 128]}
      - {shape: [$k, $n], dtype: int8, uniform: [-128, 128], format: $format, contiguous: true}
      - {shape: [$n], dtype: bfloat16, uniform: [0.0005, 0.001]}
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
    dims: {k: {size: 64, min: 32, multiple_of: 32}, n: {size: 32, min: 32, multiple_of: 32}}
    args:
      - {shape: [16, $k], dtype: int8, uniform: [-128, 128], contiguous: true}
      - {shape: [$k, $n], dtype: int8, uniform: [-128, 128], contiguous: true}
      - {shape: [$n], dtype: float32, uniform: [0.001, 0.003]}
    kwargs: {bias: {shape: [$n], dtype: int32, uniform: [-9000, 9000]}, output_dtype: $dtype}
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
  - name: mxfp8-batches
    requires: {soc: [Ascend950], cann: "9.1"}
    dims: {m: 5, k: {size: 128, min: 64, multiple_of: 64}, n: 19}
    args:
      - {shape: [2, $m, $k], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [$k, $n], dtype: float8_e5m2, normal: [0, 1]}
      - {shape: [$k/64, $n, 2], dtype: uint8, uniform: [124, 130]}
    kwargs:
      pertoken_scale: {shape: [$m, $k/64, 2], dtype: uint8, uniform: [124, 130]}
      scale_dtype: 293
      pertoken_scale_dtype: 293
      group_sizes: [1, 1, 32]
      output_dtype: float32
  - name: mxfp8-by-mxfp4
    requires: {soc: [Ascend950], cann: "9.1"}
    matrix: {dtype: [float16, bfloat16]}
    dims: {m: 5, k: {size: 128, min: 64, multiple_of: 64}, n: 16}
    args:
      - {shape: [$m, $k], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [$k/2, $n], strides: [1, $k/2], dtype: uint8, uniform: [0, 256]}
      - {shape: [$k/64, $n, 2], strides: [2, $k/32, 1], dtype: uint8, uniform: [124, 130]}
    kwargs:
      pertoken_scale: {shape: [$m, $k/64, 2], dtype: uint8, uniform: [124, 130]}
      bias: {shape: [1, $n], dtype: $dtype, normal: [0, 9]}
      scale_dtype: 293
      pertoken_scale_dtype: 293
      x2_dtype: 296
      group_sizes: [0, 0, 32]
      output_dtype: $dtype
  - name: float8-static
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [5, 33], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [33, 19], dtype: float8_e5m2, normal: [0, 1]}
      - {shape: [19], dtype: float32, uniform: [0.1, 0.3]}
    kwargs: {bias: {shape: [19], dtype: float32, normal: [0, 4]}, output_dtype: $dtype}
  - name: float8-by-token
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [5, 33], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [33, 19], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [19], dtype: float32, uniform: [0.1, 0.3]}
    kwargs:
      pertoken_scale: {shape: [5], dtype: float32, uniform: [0.5, 2]}
      bias: {shape: [19], dtype: float32, normal: [0, 1]}
      output_dtype: $dtype
  - name: float8-by-tensor
    requires: {soc: [Ascend950], cann: "9.0"}
    args:
      - {shape: [5, 33], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [33, 19], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [1], dtype: float32, uniform: [0.1, 0.3]}
    kwargs: {pertoken_scale: {shape: [1], dtype: float32, uniform: [0.5, 2]}, output_dtype: float16}
  - name: float8-by-block
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {block: [{name: rows, height: 1, scales: 5}, {name: squares, height: 128, scales: 1}]}
    args:
      - {shape: [5, 160], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [160, 144], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [2, 2], dtype: float32, uniform: [0.1, 0.9]}
    kwargs:
      pertoken_scale: {shape: [$block.scales, 2], dtype: float32, uniform: [0.5, 2]}
      group_sizes: [$block.height, 128, 128]
      output_dtype: bfloat16
  # A packed scale is the bits of a float32. These lie between 2^-9 and 2^-7.
  - name: w4a8-by-group
    requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
    matrix: {dtype: [float16, bfloat16]}
    dims: {m: 5, k: {size: 512, min: 256, multiple_of: 256}, n: {size: 64, min: 64, multiple_of: 64}}
    args:
      - {shape: [$m, $k], dtype: int8, uniform: [-128, 128]}
      - {shape: [$k, $n/8], dtype: int32, uniform: [-2147483648, 2147483648]}
      - {shape: [$k/256, $n], dtype: int64, indices: {min: 989855744, below: 1006632960}}
    kwargs:
      offset: {shape: [$n], dtype: float32, normal: [0, 9]}
      pertoken_scale: {shape: [$m, 1], dtype: float32, uniform: [0.01, 0.03]}
      group_sizes: [0, 0, 256]
      output_dtype: $dtype
  - name: w4a8-by-channel
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
    dims: {m: 5, k: {size: 256, min: 64, multiple_of: 64}, n: {size: 64, min: 64, multiple_of: 64}}
    args:
      - {shape: [$m, $k], dtype: int8, uniform: [-128, 128]}
      - {shape: [$k, $n/8], dtype: int32, uniform: [-2147483648, 2147483648]}
      - {shape: [$n], dtype: int64, indices: {min: 989855744, below: 1006632960}}
    kwargs:
      offset: {shape: [$n], dtype: float32, normal: [0, 9]}
      pertoken_scale: {shape: [$m], dtype: float32, uniform: [0.01, 0.03]}
      output_dtype: bfloat16
