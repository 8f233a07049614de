op: torch.addmm

anchors:
  - &ranges
    - {name: float16, data: [0, 2], scalars: [0, 10]}
    - {name: bfloat16, data: [0, 2], scalars: [0, 10]}
    - {name: float32, data: [0, 1], scalars: [0, 2]}
  - &scalars {beta: {draw: $dtype.scalars}, alpha: {draw: $dtype.scalars}}

cases:
  - name: vector-bias
    matrix: {dtype: *ranges}
    args:
      - {shape: [3], dtype: $dtype.name, uniform: $dtype.data, format: 0}
      - &left {shape: [3, 5], dtype: $dtype.name, uniform: $dtype.data, format: 0}
      - &right {shape: [5, 3], dtype: $dtype.name, uniform: $dtype.data, format: 0}
    kwargs: *scalars
    forms: [call, out]

  - name: basic
    matrix: {dtype: *ranges}
    args:
      - {shape: [3, 3], dtype: $dtype.name, uniform: $dtype.data, format: 0}
      - *left
      - *right
    kwargs: *scalars
    forms: [call, out, inplace]

  - name: transposed
    matrix: {dtype: *ranges}
    args:
      - {shape: [5], dtype: $dtype.name, uniform: $dtype.data, format: 0}
      - {shape: [4, 7], dtype: $dtype.name, uniform: $dtype.data, format: 0}
      - {shape: [7, 5], dtype: $dtype.name, uniform: $dtype.data, strides: [1, 7]}
    kwargs: *scalars

  # The older chips lack this setting, and with it the A2 and A3 do not broadcast the bias.
  - name: cube-math-type
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    settings: {cube_math_type: USE_FP32_ADD}
    dims: {m: {size: 1, min: 1}, n: {size: 4096, min: 1}}
    args:
      - {shape: [$m, $n], dtype: float32, uniform: [0, 2], format: 0}
      - {shape: [$m, 4096], dtype: float32, uniform: [0, 2], format: 0}
      - {shape: [4096, $n], dtype: float32, uniform: [0, 2], strides: [1, 4096]}
    kwargs: {beta: {draw: [0, 10]}, alpha: {draw: [0, 10]}}

  # Sizes off the 16-element blocks, and a sum long enough to show a narrow accumulator.
  - name: long-sum
    matrix: {dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [33], dtype: $dtype, normal: [0, 1]}
      - {shape: [17, 1031], dtype: $dtype, normal: [0, 1]}
      - {shape: [1031, 33], dtype: $dtype, normal: [0, 1]}
    kwargs: {beta: 0.5, alpha: 1.5}

  - name: ignored-bias
    matrix: {dtype: [float16, bfloat16, float32]}
    args:
      - {values: [[.nan, .inf], [-.inf, 1]], dtype: $dtype}
      - {shape: [2, 3], dtype: $dtype, uniform: [1, 2]}
      - {shape: [3, 2], dtype: $dtype, uniform: [1, 2]}
    kwargs: {beta: 0}
