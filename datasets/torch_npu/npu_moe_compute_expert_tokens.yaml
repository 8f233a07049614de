op: torch_npu.npu_moe_compute_expert_tokens
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, experts: 256}]}
    args: [{values: [0, 0, 17, 17, 17, 31, 32, 128, 254, 255], dtype: int32}, $model.experts]
  - name: empty-experts
    args: [{values: [1, 1, 1, 3, 4, 4, 7], dtype: int32}, 7]
