op: torch_npu._npu_matmul_add_fp32
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: gradient
    matrix:
      size: [{name: large, tokens: 512, m: 256, n: 512}, {name: awkward, tokens: 33, m: 17, n: 19}]
      dtype: [float16, bfloat16]
    args:
      - {shape: [$size.tokens, $size.m], dtype: $dtype, normal: [0, 1]}
      - {shape: [$size.tokens, $size.n], dtype: $dtype, normal: [0, 1]}
      - {shape: [$size.m, $size.n], dtype: float32, normal: [0, 1]}
