op: torch_npu._npu_flash_attention_unpad_v2
requires: {soc: [Ascend310P], cann: "9.1"}
cases:
  - name: models
    matrix: {model: [qwen2.5-vl-vision]}
    args:
      - &patches {shape: [100, 16, 128], dtype: float16, normal: [0, 1]}
      - *patches
      - *patches
      - {values: [64, 36], dtype: int32, host: true}
      - 0.1118
      - 16
      - 16
    kwargs: {kernel_type: 2, out: {shape: [100, 16, 128], dtype: float16, fill: .nan}}
  - name: approximate
    dims: {tokens: 23, d: {size: 32, multiple_of: 16, max: 256}}
    args:
      - {shape: [$tokens, 6, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: float16, normal: [0, 1]}
      - {values: [1, 17, 5], dtype: int32, host: true, lengths: {sum: $tokens}}
      - 0.18
      - 6
      - 2
    kwargs: {kernel_type: 2, out: {shape: [$tokens, 6, $d], dtype: float16, fill: .nan}}
  - name: exact
    requires: {soc: [Ascend910B, Ascend910_93, Ascend310P], cann: "9.1"}
    dims: {tokens: 23, d: {size: 32, multiple_of: 16, max: 256}}
    args:
      - {shape: [$tokens, 6, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: float16, normal: [0, 1]}
      - {values: [1, 17, 5], dtype: int32, host: true, lengths: {sum: $tokens}}
      - 0.18
      - 6
      - 2
    kwargs: {out: {shape: [$tokens, 6, $d], dtype: float16, fill: .nan}}
