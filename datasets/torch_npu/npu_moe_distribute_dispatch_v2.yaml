# Dispatch and combine must be called in pairs, in a group that no other operator uses. So each case makes both calls.
# The A2 takes fewer than 16 ranks from CANN 9.0 on. The rows of expand_x are the tokens of all ranks times the smaller
# of the experts on a rank and the experts of a token.
op: torch_npu.npu_moe_distribute_dispatch_v2
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
anchors:
  - &experts
    by_rank:
      - {values: [[0, 5], [2, 0], [4, 3], [0, 1]], dtype: int32}
      - {values: [[3, 0], [5, 2], [0, 3], [2, 1]], dtype: int32}
  - &unequal
    by_rank: [{values: [[0, 5], [2, 0], [4, 3], [0, 1]], dtype: int32}, {values: [[4, 0]], dtype: int32}]
  - &of-four
    by_rank:
      - {values: [[0, 7], [2, 0], [4, 3], [0, 1]], dtype: int32}
      - {values: [[3, 0], [5, 2], [0, 3], [2, 1]], dtype: int32}
      - {values: [[7, 4], [1, 2], [4, 5], [7, 0]], dtype: int32}
      - {values: [[5, 4], [4, 5], [3, 7], [1, 0]], dtype: int32}
  - &rank {by_rank: [0, 1]}
  - &weights {shape: [4, 2], dtype: float32, uniform: [0.1, 1]}
cases:
  - name: plain
    matrix:
      dtype: [float16, bfloat16]
      counts: [0, 1]
    ranks: 2
    args: [{shape: [4, 1024], dtype: $dtype, normal: [0, 1]}, *experts, {group: experts}, 2, *rank, 6]
    kwargs: {expert_token_nums_type: $counts}
    after:
      op: torch_npu.npu_moe_distribute_combine_v2
      args:
        - {shape: [16, 1024], dtype: $dtype, normal: [0, 1]}
        - *experts
        - {result: 2}
        - {result: 4}
        - *weights
        - {group: experts}
        - 2
        - *rank
        - 6
      kwargs: {expand_scales: {result: 6}}
  - name: int8
    ranks: 2
    args: [{shape: [4, 1024], dtype: bfloat16, normal: [0, 1]}, *experts, {group: experts}, 2, *rank, 6]
    kwargs: {quant_mode: 2}
    after:
      op: torch_npu.npu_moe_distribute_combine_v2
      args:
        - {shape: [16, 1024], dtype: bfloat16, normal: [0, 1]}
        - *experts
        - {result: 2}
        - {result: 4}
        - *weights
        - {group: experts}
        - 2
        - *rank
        - 6
      kwargs: {expand_scales: {result: 6}}
  - name: int8-smoothed
    ranks: 2
    args: [{shape: [4, 1024], dtype: bfloat16, normal: [0, 1]}, *experts, {group: experts}, 2, *rank, 6]
    kwargs: {quant_mode: 2, scales: {shape: [6, 1024], uniform: [0.5, 2]}}
    after:
      op: torch_npu.npu_moe_distribute_combine_v2
      args:
        - {shape: [16, 1024], dtype: bfloat16, normal: [0, 1]}
        - *experts
        - {result: 2}
        - {result: 4}
        - *weights
        - {group: experts}
        - 2
        - *rank
        - 6
      kwargs: {expand_scales: {result: 6}}
  - name: masked
    matrix:
      mask:
        - {name: tokens, values: [true, true, true, false]}
        - {name: choices, values: [[true, false], [true, true], [false, true], [false, false]]}
    ranks: 2
    args: [{shape: [4, 1024], dtype: bfloat16, normal: [0, 1]}, *experts, {group: experts}, 2, *rank, 6]
    kwargs: {x_active_mask: {values: $mask.values}}
    after:
      op: torch_npu.npu_moe_distribute_combine_v2
      args:
        - {shape: [16, 1024], dtype: bfloat16, normal: [0, 1]}
        - *experts
        - {result: 2}
        - {result: 4}
        - *weights
        - {group: experts}
        - 2
        - *rank
        - 6
      kwargs: {expand_scales: {result: 6}, x_active_mask: {values: $mask.values}}
  - name: zero-and-copy-experts
    ranks: 2
    args: [{shape: [4, 1024], dtype: bfloat16, normal: [0, 1]}, *experts, {group: experts}, 2, *rank, 4]
    kwargs: {zero_expert_num: 1, copy_expert_num: 1}
    after:
      op: torch_npu.npu_moe_distribute_combine_v2
      args:
        - {shape: [16, 1024], dtype: bfloat16, normal: [0, 1]}
        - *experts
        - {result: 2}
        - {result: 4}
        - *weights
        - {group: experts}
        - 2
        - *rank
        - 4
      kwargs: {expand_scales: {result: 6}, ori_x: {shape: [4, 1024], dtype: bfloat16, normal: [0, 1]}, zero_expert_num: 1, copy_expert_num: 1}
  - name: four-ranks
    ranks: 4
    args:
      - {shape: [4, 1024], dtype: bfloat16, normal: [0, 1]}
      - *of-four
      - {group: experts}
      - 4
      - {by_rank: [0, 1, 2, 3]}
      - 8
    after:
      op: torch_npu.npu_moe_distribute_combine_v2
      args:
        - {shape: [32, 1024], dtype: bfloat16, normal: [0, 1]}
        - *of-four
        - {result: 2}
        - {result: 4}
        - *weights
        - {group: experts}
        - 4
        - {by_rank: [0, 1, 2, 3]}
        - 8
      kwargs: {expand_scales: {result: 6}}
  - name: unequal-batches
    requires: {soc: [Ascend910_93], cann: "8.5"}
    ranks: 2
    args:
      - {by_rank: [{shape: [4, 1024], dtype: bfloat16, normal: [0, 1]}, {shape: [1, 1024], dtype: bfloat16, normal: [0, 1]}]}
      - *unequal
      - {group: experts}
      - 2
      - *rank
      - 6
    kwargs: {global_bs: 8}
    after:
      op: torch_npu.npu_moe_distribute_combine_v2
      args:
        - {shape: [16, 1024], dtype: bfloat16, normal: [0, 1]}
        - *unequal
        - {result: 2}
        - {result: 4}
        - {by_rank: [*weights, {values: [[0.25, 0.75]]}]}
        - {group: experts}
        - 2
        - *rank
        - 6
      kwargs: {expand_scales: {result: 6}, global_bs: 8}
