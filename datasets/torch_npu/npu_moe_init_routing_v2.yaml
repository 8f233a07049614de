op: torch_npu.npu_moe_init_routing_v2
# Before CANN 9.0, and on the Ascend950, a call must name its experts, count their tokens and keep every row.
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
cases:
  - name: models
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix: {model: [{name: deepseek-v3, hidden: 7168, experts: 256, local: [32, 160]}], quant: [-1, 1]}
    args:
      - {shape: [4, $model.hidden], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, 8], dtype: int32, uniform: [0, $model.experts]}
    kwargs:
      expert_num: $model.experts
      active_expert_range: $model.local
      active_num: 32
      expert_tokens_num_type: 1
      expert_tokens_num_flag: true
      quant_mode: $quant
  - name: local-experts
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix: {tally: [1, 2], indices: [0, 1]}
    args: &small
      - {shape: [5, 17], dtype: float16, normal: [0, 1]}
      - {values: [[3, 0, 2], [2, 5, 3], [7, 2, 1], [3, 2, 6], [5, 0, 3]], dtype: int32}
    kwargs:
      scale: {shape: [5], dtype: float32, normal: [0, 1]}
      expert_num: 8
      active_expert_range: [2, 6]
      expert_tokens_num_type: $tally
      expert_tokens_num_flag: true
      quant_mode: -1
      row_idx_type: $indices
  - name: running-totals
    matrix: {indices: [0, 1]}
    args: *small
    kwargs:
      scale: {shape: [5], dtype: float32, normal: [0, 1]}
      expert_num: 8
      active_expert_range: [2, 6]
      expert_tokens_num_flag: true
      row_idx_type: $indices
  - name: active-rows
    args: *small
    kwargs: {expert_num: 8, active_num: 7}
  - name: capacity
    matrix: {quant: [-1, 1]}
    args: *small
    kwargs:
      expert_num: 8
      drop_pad_mode: 1
      expert_capacity: 2
      expert_tokens_num_type: 1
      expert_tokens_num_flag: true
      quant_mode: $quant
  - name: static-int8
    args: *small
    kwargs: {expert_num: 8, quant_mode: 0, scale: {values: [40], dtype: float32}, offset: {values: [3], dtype: float32}}
  - name: smoothed-int8
    matrix: {scales: [1, 4]}
    args: *small
    kwargs:
      expert_num: 8
      active_expert_range: [2, 6]
      quant_mode: 1
      scale: {shape: [$scales, 17], dtype: float32, uniform: [0.5, 2]}
  - name: smoothed-by-expert
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
    args: *small
    kwargs:
      expert_num: 8
      active_expert_range: [2, 6]
      expert_tokens_num_type: 1
      expert_tokens_num_flag: true
      quant_mode: 1
      scale: {shape: [4, 17], dtype: float32, uniform: [0.5, 2]}
