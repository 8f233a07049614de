op: torch.$op

cases:
  - name: formats
    matrix:
      op: &both [cat, concat]
      shape: [[56, 56], [256, 32, 56], [256, 32, 56, 56]]
      dtype: [float16, float32]
      format: [0, 3, 29]
    args:
      - - {shape: $shape, dtype: $dtype, uniform: [0, 100], format: $format}
        - {shape: $shape, dtype: $dtype, uniform: [0, 100], format: $format}
      - 1

  - name: mixed-dtypes
    matrix:
      op: *both
      first: &dtypes [float16, float32, int32, int64]
      second: *dtypes
    args:
      - - {shape: [56, 56], dtype: $first, uniform: [0, 100]}
        - {shape: [56, 56], dtype: $second, uniform: [0, 100]}
      - 1

  - name: one-empty
    matrix: {op: *both}
    args:
      - - {shape: [15, 2, 1, 1], dtype: float32, normal: [0, 1]}
        - &empty {shape: [0, 2, 1, 1], dtype: float32}
    kwargs: {dim: 0}

  - name: both-empty
    matrix: {op: *both}
    args: [[*empty, {shape: [0, 2, 3, 1], dtype: float32}]]
    kwargs: {dim: 2}

  - name: three-empty
    matrix: {op: *both}
    args: [[*empty, *empty, *empty]]
    kwargs: {dim: 1}

  - name: empty-vectors
    matrix: {op: *both}
    args: &empty_vectors [[{shape: [0], dtype: float32}, {shape: [0], dtype: float32}], 0]

  - name: out-resized-to-empty
    matrix: {op: *both}
    args: *empty_vectors
    kwargs: {out: {shape: [2, 3, 4], dtype: float32, uniform: [0, 1]}}
