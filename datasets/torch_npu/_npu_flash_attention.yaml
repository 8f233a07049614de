op: torch_npu._npu_flash_attention
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, heads: 32, kv: 8}]}
    args:
      - {shape: [55, $model.heads, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [55, $model.kv, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [55, $model.kv, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [48, 48], dtype: bfloat16, pattern: causal}
      - {values: [48, 7], dtype: int32, host: true}
      - 0.0884
      - $model.heads
      - $model.kv
      - {shape: [55, $model.heads, 128], dtype: bfloat16, fill: .nan}
  - name: awkward
    matrix: {mask: [{name: float16, pattern: causal-bias}, {name: bfloat16, pattern: causal}], dtype: [$mask.name]}
    dims: {tokens: 23, d: {size: 32, multiple_of: 16, max: 256}}
    args:
      - {shape: [$tokens, 6, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [17, 17], dtype: $dtype, pattern: $mask.pattern}
      - {values: [1, 17, 5], dtype: int32, host: true, lengths: {sum: $tokens}}
      - 0.18
      - 6
      - 2
      - {shape: [$tokens, 6, $d], dtype: $dtype, fill: .nan}
  - name: mask-by-sequence
    dims: {tokens: 23, d: {size: 32, multiple_of: 16, max: 256}}
    args:
      - {shape: [$tokens, 6, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: float16, normal: [0, 1]}
      - {shape: [3, 17, 17], dtype: float16, normal: [0, 2]}
      - {values: [1, 17, 5], dtype: int32, host: true, lengths: {sum: $tokens}}
      - 0.18
      - 6
      - 2
      - {shape: [$tokens, 6, $d], dtype: float16, fill: .nan}
  - name: nz-mask
    requires: {soc: [Ascend310P]}
    dims: {tokens: 23, d: {size: 32, multiple_of: 16, max: 256}}
    args:
      - {shape: [$tokens, 6, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: float16, normal: [0, 1]}
      - {shape: [1, 2, 32, 16], dtype: float16, normal: [0, 2], format: FRACTAL_NZ}
      - {values: [1, 17, 5], dtype: int32, host: true, lengths: {sum: $tokens}}
      - 0.18
      - 6
      - 2
      - {shape: [$tokens, 6, $d], dtype: float16, fill: .nan}
