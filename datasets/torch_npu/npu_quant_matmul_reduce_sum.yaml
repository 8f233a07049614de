op: torch_npu.npu_quant_matmul_reduce_sum
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: ranks
    matrix: {size: [{name: large, m: 16, k: 1024, n: 256}, {name: awkward, m: 5, k: 48, n: 32}]}
    dims: {k: {size: $size.k, min: 2}, n: {size: $size.n, min: 2}}
    args:
      - {shape: [3, $size.m, $k], dtype: int8, uniform: [-128, 128]}
      - {shape: [3, $k, $n], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
    kwargs:
      x1_scale: {shape: [3, $size.m], dtype: float32, uniform: [0.01, 0.03]}
      x2_scale: {shape: [$n], dtype: bfloat16, uniform: [0.001, 0.003]}
