op: torch.ops._C_ascend.npu_causal_conv1d_custom
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: prefill
    matrix: {dtype: [float16, bfloat16], width: [2, 4]}
    args:
      - {shape: [9, 32], dtype: $dtype, fill: 0}
      - {shape: [9, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [$width, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 3, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [32], dtype: $dtype, normal: [0, 1]}
      - {values: [0, 5, 6, 9], dtype: int32}
      - {values: [2, 0, 3], dtype: int32}
      - {values: [true, true, false], dtype: bool}
      - null
      - 1
      - -1
      - 0
  - name: prefill-batch
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [2, 5, 32], dtype: $dtype, fill: 0}
      - {shape: [2, 5, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 2, 32], dtype: $dtype, normal: [0, 1]}
      - null
      - null
      - null
      - null
      - null
      - 0
      - -1
      - 0
  - name: decode
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [3, 32], dtype: $dtype, fill: 0}
      - {shape: [3, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 3, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [32], dtype: $dtype, normal: [0, 1]}
      - null
      - {values: [2, -1, 0], dtype: int32}
      - null
      - null
      - 1
      - -1
      - 1
  - name: speculative
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [5, 32], dtype: $dtype, fill: 0}
      - {shape: [5, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 5, 32], dtype: $dtype, normal: [0, 1]}
      - null
      - {values: [0, 3, 5], dtype: int32}
      - {values: [[3, 0], [1, 2]], dtype: int32}
      - null
      - {values: [3, 1], dtype: int32}
      - 1
      - -1
      - 1
