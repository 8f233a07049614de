op: torch_npu._npu_group_topk
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v2, experts: 160, k: 3, n: 1}, {name: deepseek-v3, experts: 256, k: 4, n: 2}]}
    args: [{shape: [32, $model.experts], dtype: float16, uniform: [0, 1]}, $model.k, 8, $model.n]
  - name: awkward
    matrix: {dtype: [float16, bfloat16], n: [1, 3]}
    args: [{shape: [7, 15], dtype: $dtype, normal: [0, 1]}, 2, 5, $n]
