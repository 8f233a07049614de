op: torch_npu._npu_flash_attention_unpad
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [qwen2.5-vl-vision], dtype: [float16, bfloat16]}
    args:
      - &patches {shape: [100, 16, 128], dtype: $dtype, normal: [0, 1]}
      - *patches
      - *patches
      - {values: [64, 36], dtype: int32, host: true}
      - 0.1118
      - 16
      - 16
      - {shape: [100, 16, 128], dtype: $dtype, fill: .nan}
  - name: awkward
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [23, 6, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [23, 2, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [23, 2, 32], dtype: $dtype, normal: [0, 1]}
      - {values: [1, 17, 5], dtype: int32, host: true}
      - 0.18
      - 6
      - 2
      - {shape: [23, 6, 32], dtype: $dtype, fill: .nan}
