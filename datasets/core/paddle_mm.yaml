# What Paddle's mm does and torch's does not. Replay with --device paddle:cpu, or another of Paddle's places.
op: paddle.mm
requires: {devices: [paddle, cpu]}

anchors:
  - &whole_numbers
    - {values: [[1, 2], [3, 4], [5, 6]], dtype: float32}
    - {values: [[1, 2, 3], [4, 5, 6]], dtype: float32}
  - &zeros {shape: [3, 3], dtype: float32, fill: 0, grad: false}
  - &left {shape: [3, 4], dtype: bfloat16, normal: [0, 1]}
  - &right {shape: [4, 5], dtype: bfloat16, normal: [0, 1]}

cases:
  - name: returned
    args: *whole_numbers
    grad: true

  # With out=, the result must be the out tensor, and gradients must flow from either name for it.
  - name: through-out
    matrix:
      from: [{name: result, grad: true}, {name: out, grad: out}]
      start: [{name: zeros, out: *zeros}, {name: empty, out: {shape: [3, 3], dtype: float32}}]
    args: *whole_numbers
    kwargs: {out: $start.out}
    grad: $from.grad

  - name: shapes
    matrix:
      operands:
        - {name: 2d, left: [3, 4], right: [4, 5]}
        - {name: batched, left: [2, 3, 4], right: [2, 4, 5]}
        - {name: broadcast, left: [2, 3, 4], right: [4, 5]}
        - {name: 1d-2d, left: [4], right: [4, 5]}
        - {name: 2d-1d, left: [3, 4], right: [4]}
    args:
      - {shape: $operands.left, dtype: float32, uniform: [0, 1]}
      - {shape: $operands.right, dtype: float32, uniform: [0, 1]}
    forms: [call, out]
    agree: true
    grad: true

  - name: out-dtype
    args: [*left, *right]
    kwargs: {out_dtype: float32}
    forms: [call, out]

  - name: out-dtype-transposed
    args: [*left, {shape: [4, 5], dtype: bfloat16, normal: [0, 1], strides: [1, 4]}]
    kwargs: {out_dtype: float32}

  - name: out-dtype-refused
    matrix: {dtype: [float32, bfloat16]}
    args:
      - {shape: [3, 4], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 5], dtype: $dtype, normal: [0, 1]}
    kwargs: {out_dtype: $dtype}
    raises: {type: TypeError}

  - name: out-dtype-refuses-3d
    args:
      - {shape: [1, 3, 4], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1, 4, 5], dtype: bfloat16, normal: [0, 1]}
    kwargs: {out_dtype: float32}
    raises: {type: ValueError}

  - name: out-dtype-refuses-other-out
    args: [*left, *right]
    kwargs: {out_dtype: float32, out: {shape: [3, 5], dtype: bfloat16}}
    raises: {type: TypeError}

  - name: out-dtype-refuses-static-graph
    requires: {devices: [paddle]}
    settings: {static_graph: true}
    args: [*left, *right]
    kwargs: {out_dtype: float32}
    raises: {type: NotImplementedError}
