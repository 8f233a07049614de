op: torch_npu.npu_grouped_matmul_swiglu_quant_v2
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
# Every release reads a dequant_dtype of 0 as float32 on the A2 and A3, and their defaults differ.
cases:
  - name: experts
    matrix: {groups: [{name: totals, type: 0, list: [2, 2, 7]}, {name: counts, type: 1, list: [2, 0, 5]}]}
    dims: {k: {size: 64, min: 16, multiple_of: 16}, n: {size: 128, min: 32, multiple_of: 32}}
    args:
      - {shape: [9, $k], dtype: int8, uniform: [-128, 128]}
      - [{shape: [3, $k, $n], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ, contiguous: true}]
      - [{shape: [3, $n], dtype: float32, uniform: [0.0005, 0.001]}]
      - {shape: [9], dtype: float32, uniform: [0.01, 0.03]}
      - {values: $groups.list, dtype: int64}
    kwargs: {group_list_type: $groups.type, dequant_dtype: 0}
  # A packed scale is the bits of a float32. These lie between 2^-9 and 2^-7.
  - name: w4a8
    matrix: {scales: [{name: by-channel, mode: 0, shape: [3, 128]}, {name: by-group, mode: 1, shape: [3, 2, 128]}]}
    dims: {m: 7, e: 3, k: {size: 512, min: 512, multiple_of: 512}, n: {size: 128, min: 128, multiple_of: 128}}
    args:
      - {shape: [$m, $k], dtype: int8, uniform: [-128, 128]}
      - [{shape: [$e, $k, $n/8], dtype: int32, uniform: [-2147483648, 2147483648]}]
      - [{shape: $scales.shape, dtype: int64, indices: {min: 989855744, below: 1006632960}}]
      - {shape: [$m], dtype: float32, uniform: [0.01, 0.03]}
      - {shape: [$e], values: [2, 2, 7], dtype: int64, lengths: {sum: $m, as: ends, min: 0}}
    kwargs:
      weight_assist_matrix: [{shape: [$e, $n], dtype: float32, normal: [0, 9]}]
      dequant_mode: $scales.mode
      dequant_dtype: 0
  - name: w4a4
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
    dims: {m: 7, e: 3, k: {size: 256, min: 64, multiple_of: 64}, n: {size: 128, min: 128, multiple_of: 128}}
    args:
      - {shape: [$m, $k/8], dtype: int32, uniform: [-2147483648, 2147483648]}
      - [{shape: [$e, $k, $n/8], dtype: int32, uniform: [-2147483648, 2147483648]}]
      - [{shape: [$e, $n], dtype: int64, indices: {min: 989855744, below: 1006632960}}]
      - {shape: [$m], dtype: float32, uniform: [0.5, 2]}
      - {shape: [$e], values: [2, 2, 7], dtype: int64, lengths: {sum: $m, as: ends, min: 0}}
    kwargs: {smooth_scale: {shape: [$e, $n/2], dtype: float32, uniform: [0.5, 2]}, dequant_dtype: 0}
  - name: float8
    requires: {soc: [Ascend950], cann: "9.1"}
    matrix: {through: [float32, bfloat16]}
    dims: {m: 7, e: 3, k: 160, n: {size: 128, min: 2, multiple_of: 2}}
    args:
      - {shape: [$m, $k], dtype: float8_e4m3fn, normal: [0, 1]}
      - [{shape: [$e, $k, $n], dtype: float8_e4m3fn, normal: [0, 1]}]
      - [{shape: [$e, $n], dtype: float32, uniform: [0.05, 0.2]}]
      - {shape: [$m], dtype: float32, uniform: [0.5, 2]}
      - {shape: [$e], values: [2, 2, 7], dtype: int64, lengths: {sum: $m, as: ends, min: 0}}
    kwargs: {dequant_dtype: $through, quant_dtype: float8_e4m3fn}
  - name: mxfp8
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {type: [float8_e4m3fn, float8_e5m2]}
    dims: {m: 7, e: 3, k: {size: 192, min: 64, multiple_of: 64}, n: {size: 128, min: 128, multiple_of: 128}}
    args:
      - {shape: [$m, $k], dtype: float8_e4m3fn, normal: [0, 1]}
      - [{shape: [$e, $k, $n], dtype: float8_e4m3fn, normal: [0, 1]}]
      - [{shape: [$e, $k/64, $n, 2], dtype: uint8, uniform: [122, 126]}]
      - {shape: [$m, $k/64, 2], dtype: uint8, uniform: [126, 129]}
      - {shape: [$e], values: [2, 2, 7], dtype: int64, lengths: {sum: $m, as: ends, min: 0}}
    kwargs:
      dequant_mode: 2
      quant_mode: 2
      dequant_dtype: float32
      quant_dtype: $type
      weight_scale_dtype: 293
      x_scale_dtype: 293
  - name: mxfp4
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {type: [{name: e2m1, code: 296}, {name: e4m3, code: 292}]}
    args:
      - {shape: [9, 96], dtype: uint8, uniform: [0, 256]}
      - [{shape: [3, 96, 128], strides: [12288, 1, 96], dtype: uint8, uniform: [0, 256]}]
      - [{shape: [3, 3, 128, 2], strides: [768, 2, 6, 1], dtype: uint8, uniform: [120, 124]}]
      - {shape: [9, 3, 2], dtype: uint8, uniform: [125, 128]}
      - {values: [2, 2, 7], dtype: int64}
    kwargs:
      dequant_mode: 2
      quant_mode: 2
      dequant_dtype: float32
      quant_dtype: $type.code
      x_dtype: 296
      weight_dtype: 296
      weight_scale_dtype: 293
      x_scale_dtype: 293
