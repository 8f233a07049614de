op: torch_npu.npu_rotary_mul
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}

cases:
  - name: half
    matrix:
      shape:
        - {name: 2x8192x5x128, x: [2, 8192, 5, 128], table: [1, 8192, 1, 128]}
        - {name: 8192x2x5x128, x: [8192, 2, 5, 128], table: [8192, 1, 1, 128]}
        - {name: 2048x4x32x64, x: [2048, 4, 32, 64], table: [2048, 4, 1, 64]}
      dtype: [float16, float32]
    args: &operands
      - {shape: $shape.x, dtype: $dtype, uniform: [0, 1]}
      - {shape: $shape.table, dtype: $dtype, uniform: [0, 1]}
      - {shape: $shape.table, dtype: $dtype, uniform: [0, 1]}

  - name: interleave
    matrix:
      shape:
        - {name: 2x2x5x128, x: [2, 2, 5, 128], table: [1, 2, 1, 128]}
        - {name: 2x24x5x128, x: [2, 24, 5, 128], table: [1, 1, 5, 128]}
        - {name: 128x4x4x256, x: [128, 4, 4, 256], table: [1, 1, 4, 256]}
        - {name: 64x8x8x512, x: [64, 8, 8, 512], table: [1, 1, 8, 512]}
      dtype: [float16, float32]
    args: *operands
    kwargs: {rotary_mode: interleave}

  # Three dimensions have been taken since CANN 8.5.
  - name: half-3d
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
    matrix:
      shape:
        - {name: 2x2x4, x: [2, 2, 4], table: [2, 2, 4]}
        - {name: 4x8x8, x: [4, 8, 8], table: [4, 8, 8]}
        - {name: 5x10x32, x: [5, 10, 32], table: [1, 1, 32]}
        - {name: 8x4x64, x: [8, 4, 64], table: [1, 1, 64]}
        - {name: 16x8x256, x: [16, 8, 256], table: [1, 1, 256]}
        - {name: 1x128x894, x: [1, 128, 894], table: [1, 1, 894]}
        - {name: 1x256x512, x: [1, 256, 512], table: [1, 1, 512]}
      dtype: [float16, float32]
    args: *operands

  - name: interleave-3d
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
    matrix:
      shape:
        - {name: 1x1x2, x: [1, 1, 2], table: [1, 1, 2]}
        - {name: 1x1x4, x: [1, 1, 4], table: [1, 1, 4]}
        - {name: 1x8x2, x: [1, 8, 2], table: [1, 1, 2]}
        - {name: 1x8x4, x: [1, 8, 4], table: [1, 8, 4]}
        - {name: 16x1x2, x: [16, 1, 2], table: [1, 1, 2]}
        - {name: 8x1x4, x: [8, 1, 4], table: [8, 1, 4]}
        - {name: 16x8x2, x: [16, 8, 2], table: [1, 1, 2]}
      dtype: [float16, float32]
    args: *operands
    kwargs: {rotary_mode: interleave}

  - name: rotate-matrix
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
    matrix:
      shape:
        - {name: 2x24x28800x128, x: [2, 24, 28800, 128], table: [1, 1, 28800, 128]}
        - {name: 2x3x17x128, x: [2, 3, 17, 128], table: [1, 1, 17, 128]}
      dtype: [bfloat16]
    args: *operands
    kwargs:
      rotary_mode: half
      rotate: {shape: [128, 128], dtype: $dtype, pattern: rotate-half}

  - name: grad
    matrix:
      mode: [half, interleave]
      shape:
        - {name: 2x13x5x128, x: [2, 13, 5, 128], table: [1, 13, 1, 128]}
        - {name: 2x4x33x64, x: [2, 4, 33, 64], table: [1, 1, 33, 64]}
      dtype: [float16, bfloat16, float32]
    args:
      - {shape: $shape.x, dtype: $dtype, normal: [0, 1]}
      - {shape: $shape.table, dtype: $dtype, uniform: [-1, 1]}
      - {shape: $shape.table, dtype: $dtype, uniform: [-1, 1]}
    kwargs: {rotary_mode: $mode}
    grad: true

  - name: bad-mode-quarter
    args:
      - {shape: [2, 2, 5, 128], dtype: float32, uniform: [0, 1]}
      - {shape: [1, 2, 1, 128], dtype: float32, uniform: [0, 1]}
      - {shape: [1, 2, 1, 128], dtype: float32, uniform: [0, 1]}
      - quarter
    raises: {type: RuntimeError, match: should be half or interleave}

  # The older chips take only the half mode, four dimensions and heads of 128.
  - name: older-chips
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P, Ascend910A]}
    matrix: {dtype: [float16, float32]}
    args:
      - {shape: [2, 16, 4, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [1, 16, 1, 128], dtype: $dtype, uniform: [-1, 1]}
      - {shape: [1, 16, 1, 128], dtype: $dtype, uniform: [-1, 1]}
