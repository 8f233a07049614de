op: torch_npu.npu_moe_token_unpermute
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: qwen3-30b, hidden: 2048}], dtype: [float16, bfloat16]}
    dims: {n: {size: 8, min: 1}, k: {size: 8, min: 1}}
    args:
      - {shape: [$n*$k, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$n*$k], dtype: int32, pattern: permutation, indices: {below: $n*$k, distinct: true}}
      - {shape: [$n, $k], dtype: $dtype, uniform: [0, 0.25]}
    grad: true
  - name: awkward
    matrix:
      dtype: [float16, bfloat16, float32]
      probs: [{name: none, value: null}, {name: given, value: {shape: [$n, $k], dtype: $dtype, uniform: [0, 1]}}]
    dims: {n: {size: 5, min: 1}, k: {size: 3, min: 1}}
    args:
      - {shape: [$n*$k, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [$n*$k], dtype: int32, pattern: permutation, indices: {below: $n*$k, distinct: true}}
      - $probs.value
    grad: true
  # The counterpart of npu_moe_token_permute with num_out_tokens.
  - name: dropped-copies
    dims: {n: {size: 5, min: 1}, k: {size: 3, min: 1}}
    args:
      - {shape: [9, 17], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$n*$k], dtype: int32, pattern: permutation, indices: {below: $n*$k, distinct: true}}
      - {shape: [$n, $k], dtype: bfloat16, uniform: [0, 1]}
  # npu_moe_init_routing_v2 gives -1 for a copy whose expert is on another rank.
  - name: other-ranks-copies
    requires: {soc: [Ascend950], cann: "9.1"}
    args:
      - {shape: [8, 17], dtype: float32, normal: [0, 1]}
      - {values: [3, -1, 0, 2, -1, -1, 1, 4], dtype: int32}
      - {shape: [4, 2], dtype: float32, uniform: [0, 1]}
