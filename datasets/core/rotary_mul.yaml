op: torch_npu.npu_rotary_mul
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}

# The named sizes hold derived cases to the limits of the A2 and A3. These take a head of fewer than 896 values, fewer than
# 1000 heads in all the sequences of a batch, and only some of the ways to broadcast the tables.
dims:
  b: &batch {size: $shape.b, min: 1, max: $shape.b}
  s: {size: $shape.s, min: 1}
  n: &heads {size: $shape.n, min: 1, max: $shape.n}
  d: &head {size: $shape.d, min: 2, max: 894, multiple_of: 2}
  one: &one {size: 1, min: 1, max: 1}

cases:
  - name: half
    matrix:
      shape:
        - {name: 2x8192x5x128, b: 2, s: 8192, n: 5, d: 128, x: [$b, $s, $n, $d], table: [$one, $s, $one, $d]}
        - {name: 8192x2x5x128, b: 2, s: 8192, n: 5, d: 128, x: [$s, $b, $n, $d], table: [$s, $one, $one, $d]}
        - {name: 2048x4x32x64, b: 4, s: 2048, n: 32, d: 64, x: [$s, $b, $n, $d], table: [$s, $b, $one, $d]}
      dtype: [float16, float32]
    args: &operands
      - {shape: $shape.x, dtype: $dtype, uniform: [0, 1]}
      - {shape: $shape.table, dtype: $dtype, uniform: [0, 1]}
      - {shape: $shape.table, dtype: $dtype, uniform: [0, 1]}

  - name: interleave
    matrix:
      shape:
        - {name: 2x2x5x128, b: 2, s: 2, n: 5, d: 128, x: [$b, $s, $n, $d], table: [$one, $s, $one, $d]}
        - {name: 2x24x5x128, b: 2, s: 5, n: 24, d: 128, x: [$b, $n, $s, $d], table: [$one, $one, $s, $d]}
        - {name: 128x4x4x256, b: 128, s: 4, n: 4, d: 256, x: [$b, $n, $s, $d], table: [$one, $one, $s, $d]}
        - {name: 64x8x8x512, b: 64, s: 8, n: 8, d: 512, x: [$b, $n, $s, $d], table: [$one, $one, $s, $d]}
      dtype: [float16, float32]
    args: *operands
    kwargs: {rotary_mode: interleave}

  # Three dimensions have been taken since CANN 8.5, and on the Ascend950 since 9.1.
  - name: half-3d
    requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
    matrix:
      shape:
        - {name: 2x2x4, t: 2, n: 2, d: 4, table: [$t, $n, $d]}
        - {name: 4x8x8, t: 4, n: 8, d: 8, table: [$t, $n, $d]}
        - {name: 5x10x32, t: 5, n: 10, d: 32, table: [$one, $one, $d]}
        - {name: 8x4x64, t: 8, n: 4, d: 64, table: [$one, $one, $d]}
        - {name: 16x8x256, t: 16, n: 8, d: 256, table: [$one, $one, $d]}
        - {name: 1x128x894, t: 1, n: 128, d: 894, table: [$one, $one, $d]}
        - {name: 1x256x512, t: 1, n: 256, d: 512, table: [$one, $one, $d]}
      dtype: [float16, float32]
    dims: {t: {size: $shape.t, min: 1, max: 31}, n: *heads, d: *head, one: *one}
    args: &three_dimensions
      - {shape: [$t, $n, $d], dtype: $dtype, uniform: [0, 1]}
      - {shape: $shape.table, dtype: $dtype, uniform: [0, 1]}
      - {shape: $shape.table, dtype: $dtype, uniform: [0, 1]}

  - name: interleave-3d
    requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
    matrix:
      shape:
        - {name: 1x1x2, t: 1, n: 1, d: 2, table: [$one, $one, $d]}
        - {name: 1x1x4, t: 1, n: 1, d: 4, table: [$one, $one, $d]}
        - {name: 1x8x2, t: 1, n: 8, d: 2, table: [$one, $one, $d]}
        - {name: 1x8x4, t: 1, n: 8, d: 4, table: [$one, $n, $d]}
        - {name: 16x1x2, t: 16, n: 1, d: 2, table: [$one, $one, $d]}
        - {name: 8x1x4, t: 8, n: 1, d: 4, table: [$t, $one, $d]}
        - {name: 16x8x2, t: 16, n: 8, d: 2, table: [$one, $one, $d]}
      dtype: [float16, float32]
    dims: {t: {size: $shape.t, min: 1, max: 31}, n: *heads, d: *head, one: *one}
    args: *three_dimensions
    kwargs: {rotary_mode: interleave}

  - name: ascend950-3d
    requires: {soc: [Ascend950], cann: "9.1"}
    matrix: {mode: [half, interleave], dtype: [float16, float32]}
    dims: {}
    args:
      - {shape: [5, 3, 34], dtype: $dtype, normal: [0, 1]}
      - {shape: [5, 1, 34], dtype: $dtype, uniform: [-1, 1]}
      - {shape: [5, 1, 34], dtype: $dtype, uniform: [-1, 1]}
    kwargs: {rotary_mode: $mode}

  - name: rotate-matrix
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
    matrix:
      shape:
        - {name: 2x24x28800x128, b: 2, s: 28800, n: 24, d: 128, x: [$b, $n, $s, $d], table: [$one, $one, $s, $d]}
        - {name: 2x3x17x128, b: 2, s: 17, n: 3, d: 128, x: [$b, $n, $s, $d], table: [$one, $one, $s, $d]}
      dtype: [bfloat16]
    dims: {b: *batch, s: {size: $shape.s, min: 1}, n: *heads, d: {size: 128, min: 128, max: 128}, one: *one}
    args: *operands
    kwargs:
      rotary_mode: half
      rotate: {shape: [$d, $d], dtype: $dtype, pattern: rotate-half}

  # With tables of [1, 1, s, d], the half mode needs short heads to be whole blocks, and b * n to be at most 8 * s.
  - name: grad
    matrix:
      mode: [half, interleave]
      shape:
        - {name: 2x13x5x128, b: 2, s: 13, n: 5, d: 128, x: [$b, $s, $n, $d], table: [$one, $s, $one, $d]}
        - {name: 2x4x33x64, b: 2, s: 33, n: 4, d: 64, x: [$b, $n, $s, $d], table: [$one, $one, $s, $d]}
      dtype: [float16, bfloat16, float32]
    dims:
      b: *batch
      s: {size: $shape.s, min: 2}
      n: *heads
      d: {size: $shape.d, min: 32, max: 864, multiple_of: 32}
      one: *one
    args:
      - {shape: $shape.x, dtype: $dtype, normal: [0, 1]}
      - {shape: $shape.table, dtype: $dtype, uniform: [-1, 1]}
      - {shape: $shape.table, dtype: $dtype, uniform: [-1, 1]}
    kwargs: {rotary_mode: $mode}
    grad: true

  # The Ascend950 has this mode.
  - name: bad-mode-quarter
    requires: {soc: [Ascend910B, Ascend910_93]}
    dims: {}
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
    dims:
      b: {size: 2, min: 1, max: 31}
      s: {size: 16, min: 16, multiple_of: 16}
      n: {size: 4, min: 1, max: 31}
      d: {size: 128, min: 128, max: 128}
      one: *one
    args:
      - {shape: [$b, $s, $n, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$one, $s, $one, $d], dtype: $dtype, uniform: [-1, 1]}
      - {shape: [$one, $s, $one, $d], dtype: $dtype, uniform: [-1, 1]}
