op: torch_npu.npu_grouped_matmul
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix: {model: [{name: qwen3-30b-experts, k: 2048, n: 192}], dtype: [float16, bfloat16]}
    args:
      - [{shape: [24, $model.k], dtype: $dtype, normal: [0, 1]}]
      - [{shape: [4, $model.k, $model.n], dtype: $dtype, normal: [0, 0.02]}]
    kwargs: {group_list: {values: [1, 1, 18, 24], dtype: int64}, split_item: 2, group_type: 0}
  - name: models-int8
    matrix: {model: [{name: deepseek-v3-experts, k: 7168, n: 256}]}
    args:
      - [{shape: [24, $model.k], dtype: int8, uniform: [-128, 128]}]
      - [{shape: [2, $model.k, $model.n], dtype: int8, uniform: [-128, 128]}]
    kwargs:
      scale: [{shape: [2, $model.n], dtype: bfloat16, uniform: [0.0005, 0.001]}]
      per_token_scale: [{shape: [24], dtype: float32, uniform: [0.01, 0.03]}]
      group_list: {values: [7, 17], dtype: int64}
      group_list_type: 1
      split_item: 2
      group_type: 0
      output_dtype: bfloat16
  - name: empty-expert
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix:
      types: [{name: float16, bias: float16}, {name: bfloat16, bias: float32}, {name: float32, bias: float32}]
      groups: [{name: totals, type: 0, list: [2, 2, 7]}, {name: counts, type: 1, list: [2, 0, 5]}]
    args:
      - [{shape: [7, 33], dtype: $types.name, normal: [0, 1]}]
      - [{shape: [3, 33, 19], dtype: $types.name, normal: [0, 1]}]
    kwargs:
      bias: [{shape: [3, 19], dtype: $types.bias, normal: [0, 1]}]
      group_list: {values: $groups.list, dtype: int64}
      group_list_type: $groups.type
      split_item: 3
      group_type: 0
  - name: separate-tensors
    args:
      - [{shape: [3, 17], dtype: float16, normal: [0, 1]}, {shape: [5, 33], dtype: float16, normal: [0, 1]}]
      - [{shape: [17, 9], dtype: float16, normal: [0, 1]}, {shape: [33, 19], dtype: float16, normal: [0, 1]}]
    kwargs: {group_type: -1}
  - name: list-of-totals
    args:
      - [{shape: [7, 33], dtype: float16, normal: [0, 1]}]
      - [{shape: [33, 19], dtype: float16, normal: [0, 1]}, {shape: [33, 19], dtype: float16, normal: [0, 1]}]
    kwargs: {group_list: [2, 7], split_item: 2}
  - name: inner-dimension
    args:
      - [{shape: [16, 21], strides: [1, 16], dtype: float16, normal: [0, 1]}]
      - [{shape: [21, 32], dtype: float16, normal: [0, 1]}]
    kwargs: {group_list: {values: [4, 21], dtype: int64}, split_item: 3, group_type: 2}
  - name: int8-with-activation
    matrix: {activation: [0, 1, 2, 4, 5]}
    args:
      - [{shape: [7, 64], dtype: int8, uniform: [-128, 128]}]
      - [{shape: [3, 64, 32], dtype: int8, uniform: [-128, 128]}]
    kwargs:
      bias: [{shape: [3, 32], dtype: int32, uniform: [-9000, 9000]}]
      scale: [{shape: [3, 32], dtype: float32, uniform: [0.001, 0.003]}]
      per_token_scale: [{shape: [7], dtype: float32, uniform: [0.01, 0.03]}]
      group_list: {values: [2, 2, 7], dtype: int64}
      split_item: 2
      group_type: 0
      act_type: $activation
      output_dtype: float16
  - name: quantised-weights
    matrix:
      weight:
        - {name: int8, value: {shape: [2, 64, 16], dtype: int8, uniform: [-128, 128]}, scales: [2, 16]}
        - name: int4-groups
          value: {shape: [2, 64, 2], dtype: int32, uniform: [-2147483648, 2147483648]}
          scales: [2, 2, 16]
    args: [[{shape: [7, 64], dtype: float16, normal: [0, 1]}], [$weight.value]]
    kwargs:
      antiquant_scale: [{shape: $weight.scales, dtype: float16, uniform: [0.005, 0.02]}]
      antiquant_offset: [{shape: $weight.scales, dtype: float16, uniform: [-3, 3]}]
      group_list: {values: [2, 7], dtype: int64}
      split_item: 2
      group_type: 0
  - name: no-group-type
    args:
      - [{shape: [2, 16], dtype: float16, normal: [0, 1]}]
      - [{shape: [1, 16, 16], dtype: float16, normal: [0, 1]}]
    kwargs: {group_list: {values: [2], dtype: int64}, split_item: 2}
    raises: {type: RuntimeError, match: Requires manual passing group_type}
