op: torch_npu.npu_moe_gating_top_k_softmax_v2
requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
cases:
  - name: models
    matrix: {model: [{name: qwen3-235b, experts: 128, k: 8}], dtype: [float16, bfloat16, float32], renorm: [0, 1]}
    args: [{shape: [32, $model.experts], dtype: $dtype, normal: [0, 1]}]
    kwargs: {k: $model.k, renorm: $renorm}
  - name: finished
    matrix: {renorm: [0, 1]}
    args: [{shape: [4, 17], dtype: float32, normal: [0, 1]}]
    kwargs: {k: 3, finished: {values: [false, true, false, true], dtype: bool}, renorm: $renorm, output_softmax: true}
