op: torch_npu.npu_moe_gating_top_k_softmax
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
# The Ascend950 takes at most 2048 experts.
cases:
  - name: models
    matrix:
      model: [{name: qwen3-235b, experts: 128, k: 8}, {name: mixtral, experts: 8, k: 2}]
      dtype: [float16, bfloat16, float32]
    dims: {e: {size: $model.experts, min: 1, max: 2048}}
    args: [{shape: [32, $e], dtype: $dtype, normal: [0, 1]}, null, $model.k]
  - name: finished
    matrix: {dtype: [float16, float32], k: [1, 5, 17]}
    dims: {e: {size: 17, min: 1, max: 2048}}
    args: [{shape: [4, $e], dtype: $dtype, normal: [0, 1]}, {values: [false, true, false, true], dtype: bool}, $k]
  - name: batch
    dims: {e: {size: 17, min: 1, max: 2048}}
    args: [{shape: [2, 3, $e], dtype: float32, normal: [0, 1]}, null, 3]
