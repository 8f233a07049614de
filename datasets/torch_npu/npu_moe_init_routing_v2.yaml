op: torch_npu.npu_moe_init_routing_v2
# Before CANN 9.0, and on the Ascend950, a call must name its experts, count their tokens and keep every row.
# Every case names its range of experts, since torch_npu keeps the first default range that a process uses.
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
dims: {n: {size: 5, min: 1}, k: {size: 3, min: 1}, h: {size: 17, min: 1}}
cases:
  - name: models
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix: {model: [{name: deepseek-v3, hidden: 7168, experts: 256, local: [32, 160]}], quant: [-1, 1]}
    dims: {n: {size: 4, min: 1}, k: {size: 8, min: 1}}
    args:
      - {shape: [$n, $model.hidden], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$n, $k], dtype: int32, uniform: [0, $model.experts]}
    kwargs:
      expert_num: $model.experts
      active_expert_range: $model.local
      active_num: $n*$k
      expert_tokens_num_type: 1
      expert_tokens_num_flag: true
      quant_mode: $quant
  - name: local-experts
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix: {tally: [1, 2], indices: [0, 1]}
    args: &small
      - {shape: [$n, $h], dtype: float16, normal: [0, 1]}
      - &experts
        shape: [$n, $k]
        dtype: int32
        values: [[3, 0, 2], [2, 5, 3], [7, 2, 1], [3, 2, 6], [5, 0, 3]]
        indices: {below: 8}
    kwargs:
      scale: {shape: [$n], dtype: float32, normal: [0, 1]}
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
      scale: {shape: [$n], dtype: float32, normal: [0, 1]}
      expert_num: 8
      active_expert_range: [2, 6]
      expert_tokens_num_flag: true
      row_idx_type: $indices
  - name: active-rows
    args: *small
    kwargs: {expert_num: 8, active_expert_range: [0, 8], active_num: 7}
  - name: capacity
    matrix: {quant: [-1, 1]}
    args: *small
    kwargs:
      expert_num: 8
      active_expert_range: [0, 8]
      drop_pad_mode: 1
      expert_capacity: 2
      expert_tokens_num_type: 1
      expert_tokens_num_flag: true
      quant_mode: $quant
  - name: static-int8
    args: *small
    kwargs:
      expert_num: 8
      active_expert_range: [0, 8]
      quant_mode: 0
      scale: {values: [40], dtype: float32}
      offset: {values: [3], dtype: float32}
  - name: smoothed-int8
    matrix: {scales: [1, 4]}
    args: *small
    kwargs:
      expert_num: 8
      active_expert_range: [2, 6]
      quant_mode: 1
      scale: {shape: [$scales, $h], dtype: float32, uniform: [0.5, 2]}
  - name: smoothed-by-expert
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
    args: *small
    kwargs:
      expert_num: 8
      active_expert_range: [2, 6]
      expert_tokens_num_type: 1
      expert_tokens_num_flag: true
      quant_mode: 1
      scale: {shape: [4, $h], dtype: float32, uniform: [0.5, 2]}
  - name: to-mxfp8
    requires: {soc: [Ascend950], cann: "9.0", torch: "2.7"}
    matrix: {dtype: [float16, bfloat16], quant: [2, 3]}
    dims: {n: {size: 5, min: 1}, k: {size: 3, min: 1}, h: {size: 80, min: 1}}
    args: &blocks [{shape: [$n, $h], dtype: $dtype, normal: [0, 1]}, *experts]
    kwargs:
      expert_num: 8
      active_expert_range: [2, 6]
      expert_tokens_num_type: 1
      expert_tokens_num_flag: true
      quant_mode: $quant
  - name: to-mxfp4
    requires: &newest_950 {soc: [Ascend950], cann: "9.1", torch: "2.7"}
    matrix: {dtype: [float16, bfloat16]}
    dims: {n: {size: 5, min: 1}, k: {size: 3, min: 1}, h: {size: 80, min: 2, multiple_of: 2}}
    args: *blocks
    kwargs: {expert_num: 8, active_expert_range: [2, 6], expert_tokens_num_flag: true, quant_mode: 9}
  # Tokens that are quantised already. A byte of float4 holds two values, and 64 values have a pair of scales.
  - name: from-mxfp8
    requires: *newest_950
    matrix: {dtype: [float8_e4m3fn, float8_e5m2]}
    dims: &pairs {n: {size: 5, min: 1}, k: {size: 3, min: 1}, pairs: {size: 2, min: 1}}
    args: [{shape: [$n, $pairs*64], dtype: $dtype, normal: [0, 8]}, *experts]
    kwargs:
      scale: &exponents {shape: [$n, $pairs, 2], dtype: uint8, uniform: [110, 140]}
      expert_num: 8
      active_expert_range: [2, 6]
      expert_tokens_num_flag: true
  - name: from-mxfp4
    requires: *newest_950
    dims: *pairs
    args: [{shape: [$n, $pairs*32], dtype: uint8, uniform: [0, 256]}, *experts]
    kwargs: {scale: *exponents, expert_num: 8, active_expert_range: [2, 6], expert_tokens_num_flag: true, x_dtype: 296}
  - name: from-hifloat8
    requires: *newest_950
    args: [{shape: [$n, $h], dtype: uint8, uniform: [0, 100]}, *experts]
    kwargs:
      scale: {shape: [$n], dtype: float32, uniform: [0.5, 2]}
      expert_num: 8
      active_expert_range: [2, 6]
      expert_tokens_num_flag: true
      x_dtype: 290
