op: torch_npu.npu_grouped_matmul_swiglu_quant
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: experts
    matrix: {size: [{name: qwen3-30b, k: 2048, n: 384}, {name: smallest, k: 64, n: 128}]}
    # The NZ weight must fill its tiles.
    dims: {k: {size: $size.k, min: 16, multiple_of: 16}, n: {size: $size.n, min: 32, multiple_of: 32}}
    args:
      - {shape: [9, $k], dtype: int8, uniform: [-128, 128]}
      - {shape: [3, $k, $n], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ, contiguous: true}
      - {values: [2, 2, 7], dtype: int64}
      - {shape: [3, $n], dtype: float32, uniform: [0.0005, 0.001]}
      - {shape: [9], dtype: float32, uniform: [0.01, 0.03]}
