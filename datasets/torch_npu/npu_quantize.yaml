op: torch_npu.npu_quantize
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: qwen3-32b, hidden: 5120}], dtype: [float16, bfloat16]}
    args:
      - {shape: [16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: $dtype, uniform: [20, 50]}
      - {shape: [$model.hidden], dtype: $dtype, uniform: [-5, 5]}
      - &qint8 12  # torch.qint8
      - -1
      - false
  - name: dividing
    matrix:
      result: [{name: qint8, number: 12}, {name: quint8, number: 13}, {name: qint32, number: 14}]
      axis: [{name: first, index: 0, size: 3}, {name: last, index: 2, size: 17}]
    args:
      - {shape: [3, 5, 17], dtype: float32, normal: [0, 1]}
      - {shape: [$axis.size], dtype: float32, uniform: [0.01, 0.05]}
      - {shape: [$axis.size], dtype: int32, uniform: [0, 99]}
      - $result.number
      - $axis.index
  - name: halves-round-to-even
    args:
      - {values: [[-200, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 200]], dtype: float16}
      - {values: [1], dtype: float16}
      - null
      - *qint8
      - -1
      - false
  - name: int4
    args:
      - {shape: [5, 24], dtype: float32, normal: [0, 1]}
      - {shape: [5], dtype: float32, uniform: [2, 6]}
      - null
      - 16  # torch.quint4x2
      - -2
      - false
  - name: float8
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {type: [torch.float8_e4m3fn, torch.float8_e5m2], dividing: [true, false]}
    args:
      - {shape: [9, 33], dtype: float32, normal: [0, 1]}
      - {shape: [33], dtype: float32, uniform: [0.1, 10]}
      - {shape: [33], dtype: float32, uniform: [-2, 2]}
      - $type
      - -1
      - $dividing
  # The 310P has no bfloat16, and takes only rows of whole blocks.
  - name: whole-blocks
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P]}
    dims: {rows: {size: 5, min: 1}, d: {size: 64, min: 32, multiple_of: 32}}
    args:
      - {shape: [$rows, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$d], dtype: float16, uniform: [20, 50]}
      - null
      - *qint8
      - -1
      - false
