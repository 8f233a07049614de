op: torch_npu._npu_flash_attention_v3
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: models
    matrix: {model: [{name: qwen3-0.6b, heads: 16, kv: 8}]}
    args:
      - {shape: [157, $model.heads, 128], dtype: float16, normal: [0, 1]}
      - {shape: [157, $model.kv, 128], dtype: float16, normal: [0, 1]}
      - {shape: [157, $model.kv, 128], dtype: float16, normal: [0, 1]}
      - {shape: [128, 128], dtype: float16, pattern: causal-bias}
      - {values: [150, 7], dtype: int32, host: true}
      - 0.0884
      - $model.heads
      - $model.kv
    kwargs: {out: {shape: [157, $model.heads, 128], dtype: float16, fill: .nan}}
  - name: awkward
    matrix: {mask: [{name: float16, pattern: causal-bias}, {name: bfloat16, pattern: causal}], dtype: [$mask.name]}
    dims: {tokens: 23, d: {size: 32, multiple_of: 16, max: 256}}
    args:
      - {shape: [$tokens, 6, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [128, 128], dtype: $dtype, pattern: $mask.pattern}
      - {values: [1, 17, 5], dtype: int32, host: true, lengths: {sum: $tokens}}
      - 0.18
      - 6
      - 2
    kwargs: {out: {shape: [$tokens, 6, $d], dtype: $dtype, fill: .nan}}
  - name: nz-mask
    requires: {soc: [Ascend310P], cann: "9.1"}
    dims: {tokens: 23, d: {size: 32, multiple_of: 16, max: 256}}
    args:
      - {shape: [$tokens, 6, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, 2, $d], dtype: float16, normal: [0, 1]}
      - {shape: [1, 128, 2048, 16], dtype: float16, pattern: causal-bias-nz, format: FRACTAL_NZ}
      - {values: [1, 17, 5], dtype: int32, host: true, lengths: {sum: $tokens}}
      - 0.18
      - 6
      - 2
    kwargs: {out: {shape: [$tokens, 6, $d], dtype: float16, fill: .nan}}
