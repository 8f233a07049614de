op: torch.ops._C_ascend.npu_causal_conv1d_310
requires: {soc: [Ascend310P], cann: "9.1"}
cases:
  - name: prefill
    args:
      - {shape: [9, 32], dtype: float16, normal: [0, 1]}
      - {shape: [4, 32], dtype: float16, normal: [0, 1]}
      - {shape: [32], dtype: float16, normal: [0, 1]}
      - {shape: [4, 3, 32], dtype: float16, normal: [0, 1]}
      - {values: [0, 5, 6, 9], dtype: int32}
      - {values: [2, 0, 3], dtype: int32}
      - {values: [true, true, false], dtype: bool}
      - null
      - 1
      - -1
      - 0
  - name: prefill-batch
    args:
      - {shape: [2, 5, 32], dtype: float16, normal: [0, 1]}
      - {shape: [3, 32], dtype: float16, normal: [0, 1]}
      - null
      - {shape: [4, 2, 32], dtype: float16, normal: [0, 1]}
      - null
      - null
      - null
      - null
      - 0
      - -1
      - 0
  - name: decode
    args:
      - {shape: [3, 32], dtype: float16, normal: [0, 1]}
      - {shape: [4, 32], dtype: float16, normal: [0, 1]}
      - {shape: [32], dtype: float16, normal: [0, 1]}
      - {shape: [4, 3, 32], dtype: float16, normal: [0, 1]}
      - null
      - {values: [2, -1, 0], dtype: int32}
      - null
      - null
      - 1
      - -1
      - 1
  - name: speculative
    args:
      - {shape: [5, 32], dtype: float16, normal: [0, 1]}
      - {shape: [4, 32], dtype: float16, normal: [0, 1]}
      - null
      - {shape: [4, 5, 32], dtype: float16, normal: [0, 1]}
      - {values: [0, 3, 5], dtype: int32}
      - {values: [3, 1], dtype: int32}
      - null
      - {values: [3, 1], dtype: int32}
      - 1
      - -1
      - 1
