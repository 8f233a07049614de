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
    dims: {tokens: 23, d: {size: 32, multiple_of: 16, max: 256}}
    args:
      - {shape: [$tokens, 6, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: $dtype, normal: [0, 1]}
      - {values: [1, 17, 5], dtype: int32, host: true, lengths: {sum: $tokens}}
      - 0.18
      - 6
      - 2
      - {shape: [$tokens, 6, $d], dtype: $dtype, fill: .nan}
