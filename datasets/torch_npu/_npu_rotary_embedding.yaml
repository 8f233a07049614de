op: torch_npu._npu_rotary_embedding
requires: {soc: [Ascend910B, Ascend910_93]}
# torch_npu keeps the first cos_sin_cache that a process gives it, so replay starts a new worker after each case. That
# takes seconds, so the cases are few.
cases:
  - name: one-table
    matrix:
      size: [{name: llama3-8b, tokens: 16, query: 4096, key: 1024}, {name: awkward, tokens: 5, query: 384, key: 128}]
      neox: [false, true]
    args:
      - {shape: [$size.tokens], dtype: int64, uniform: [0, 512]}
      - {shape: [$size.tokens, $size.query], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$size.tokens, $size.key], dtype: bfloat16, normal: [0, 1]}
      - 128
      - {shape: [512, 128], dtype: bfloat16, uniform: [-1, 1]}
      - $neox
