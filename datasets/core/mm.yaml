op: torch.mm

anchors:
  # torch_npu has a kernel for out_dtype from these releases on. Before them it falls back to the CPU.
  - &has_out_dtype {torch: "2.9", cann: "9.1"}
  - &narrow_left {shape: [3, 4], dtype: bfloat16, normal: [0, 1]}
  - &narrow_right {shape: [4, 5], dtype: bfloat16, normal: [0, 1]}

cases:
  - name: basic
    args:
      - {shape: [3, 4], dtype: float32, uniform: [0, 1]}
      - {shape: [4, 5], dtype: float32, uniform: [0, 1]}
    forms: [call, out]
    agree: true
    grad: true

  - name: whole-numbers
    args:
      - {values: [[1, 2], [3, 4], [5, 6]], dtype: float32}
      - {values: [[1, 2, 3], [4, 5, 6]], dtype: float32}
    forms: [call, out]
    agree: true
    grad: true

  - name: matmul
    op: torch.matmul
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
    grad: true

  # Sizes off the 16-element blocks, and a sum long enough to show a narrow accumulator.
  - name: long-sum
    matrix: {dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [17, 1031], dtype: $dtype, normal: [0, 1]}
      - {shape: [1031, 33], dtype: $dtype, normal: [0, 1]}
    grad: true

  - name: out-dtype
    requires: *has_out_dtype
    args: [*narrow_left, *narrow_right]
    kwargs: {out_dtype: float32}
    forms: [call, out]
    agree: true

  - name: out-dtype-transposed
    requires: *has_out_dtype
    args: [*narrow_left, {shape: [4, 5], dtype: bfloat16, normal: [0, 1], strides: [1, 4]}]
    kwargs: {out_dtype: float32}

  # Each backend words these refusals in its own way, so only the type is expected.
  - name: out-dtype-refused
    requires: *has_out_dtype
    matrix:
      dtypes:
        - {name: bfloat16-to-float16, input: bfloat16, output: float16}
        - {name: float32-to-bfloat16, input: float32, output: bfloat16}
    args:
      - {shape: [3, 4], dtype: $dtypes.input, normal: [0, 1]}
      - {shape: [4, 5], dtype: $dtypes.input, normal: [0, 1]}
    kwargs: {out_dtype: $dtypes.output}
    raises: {type: RuntimeError}

  - name: out-dtype-refuses-3d
    requires: *has_out_dtype
    args:
      - {shape: [1, 3, 4], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1, 4, 5], dtype: bfloat16, normal: [0, 1]}
    kwargs: {out_dtype: float32}
    raises: {type: RuntimeError}

  - name: out-dtype-refuses-other-out
    requires: *has_out_dtype
    args: [*narrow_left, *narrow_right]
    kwargs: {out_dtype: float32, out: {shape: [3, 5], dtype: bfloat16}}
    raises: {type: RuntimeError}
