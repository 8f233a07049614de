op: torch_npu._npu_paged_attention_mla
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [deepseek-v3], dtype: [float16, bfloat16]}
    args:
      - {shape: [2, 16, 576], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 128, 1, 576], dtype: $dtype, normal: [0, 1]}
      - 1
      - 16
      - 0.0722
      - {shape: [2, 2], dtype: int32, pattern: permutation}
      - {values: [256, 129], dtype: int32, host: true}
      - 512
      - {shape: [2, 16, 512], dtype: $dtype, fill: .nan}
  - name: awkward
    args:
      - {shape: [2, 3, 576], dtype: float16, normal: [0, 1]}
      - {shape: [4, 16, 1, 576], dtype: float16, normal: [0, 1]}
      - 1
      - 3
      - 0.04
      - {shape: [2, 2], dtype: int32, pattern: permutation}
      - {values: [17, 1], dtype: int32, host: true}
      - 512
      - {shape: [2, 3, 512], dtype: float16, fill: .nan}
