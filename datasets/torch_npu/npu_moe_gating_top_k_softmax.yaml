op: torch_npu.npu_moe_gating_top_k_softmax
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix:
      model: [{name: qwen3-235b, experts: 128, k: 8}, {name: mixtral, experts: 8, k: 2}]
      dtype: [float16, bfloat16, float32]
    args: [{shape: [32, $model.experts], dtype: $dtype, normal: [0, 1]}, null, $model.k]
  - name: finished
    matrix: {dtype: [float16, float32], k: [1, 5, 17]}
    args: [{shape: [4, 17], dtype: $dtype, normal: [0, 1]}, {values: [false, true, false, true], dtype: bool}, $k]
  - name: batch
    args: [{shape: [2, 3, 17], dtype: float32, normal: [0, 1]}, null, 3]
