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
      groups:
        - {name: totals, type: 0, list: [2, 2, 7], form: ends}
        - {name: counts, type: 1, list: [2, 0, 5], form: lengths}
    dims: {m: 7, e: 3, k: 33, n: 19}
    args:
      - [{shape: [$m, $k], dtype: $types.name, normal: [0, 1]}]
      - [{shape: [$e, $k, $n], dtype: $types.name, normal: [0, 1]}]
    kwargs:
      bias: [{shape: [$e, $n], dtype: $types.bias, normal: [0, 1]}]
      group_list: {shape: [$e], values: $groups.list, dtype: int64, lengths: {sum: $m, as: $groups.form, min: 0}}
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
      - - {shape: [33, 19], dtype: float16, normal: [0, 1], contiguous: true}
        - {shape: [33, 19], dtype: float16, normal: [0, 1], contiguous: true}
    kwargs: {group_list: [2, 7], split_item: 2}
  - name: inner-dimension
    args:
      - [{shape: [16, 21], strides: [1, 16], dtype: float16, normal: [0, 1]}]
      - [{shape: [21, 32], dtype: float16, normal: [0, 1]}]
    kwargs: {group_list: {values: [4, 21], dtype: int64}, split_item: 3, group_type: 2}
  - name: int8-with-activation
    matrix: {activation: [0, 1, 2, 4, 5]}
    dims: {m: 7, e: 3, k: 64, n: 32}
    args:
      - [{shape: [$m, $k], dtype: int8, uniform: [-128, 128]}]
      - [{shape: [$e, $k, $n], dtype: int8, uniform: [-128, 128]}]
    kwargs:
      bias: [{shape: [$e, $n], dtype: int32, uniform: [-9000, 9000]}]
      scale: [{shape: [$e, $n], dtype: float32, uniform: [0.001, 0.003]}]
      per_token_scale: [{shape: [$m], dtype: float32, uniform: [0.01, 0.03]}]
      group_list: {shape: [$e], values: [2, 2, 7], dtype: int64, lengths: {sum: $m, as: ends, min: 0}}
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
  - name: busy-experts-first
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.1"}
    args:
      - [{shape: [7, 64], dtype: int8, uniform: [-128, 128]}]
      - [{shape: [3, 64, 32], dtype: int8, uniform: [-128, 128]}]
    kwargs:
      scale: [{shape: [3, 32], dtype: bfloat16, uniform: [0.001, 0.003]}]
      per_token_scale: [{shape: [7], dtype: float32, uniform: [0.01, 0.03]}]
      group_list: {values: [[0, 2], [2, 5], [1, 0]], dtype: int64}
      group_list_type: 2
      split_item: 2
      group_type: 0
      output_dtype: bfloat16
  # A packed scale is the bits of a float32. These lie between 2^-9 and 2^-7.
  - name: w4a8
    requires: &int4-chips {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
    matrix: {dtype: [float16, bfloat16]}
    dims: {m: 7, e: 3, k: {size: 512, min: 256, multiple_of: 256}, n: {size: 64, min: 64, multiple_of: 64}}
    args:
      - [{shape: [$m, $k], dtype: int8, uniform: [-128, 128]}]
      - [{shape: [$e, $k, $n/8], dtype: int32, uniform: [-2147483648, 2147483648]}]
    kwargs:
      bias: [{shape: [$e, $n], dtype: float32, normal: [0, 9]}]
      scale: [{shape: [$e, $k/256, $n], dtype: int64, indices: {min: 989855744, below: 1006632960}}]
      per_token_scale: [{shape: [$m], dtype: float32, uniform: [0.01, 0.03]}]
      group_list: {shape: [$e], values: [2, 0, 5], dtype: int64, lengths: {sum: $m, min: 0}}
      group_list_type: 1
      split_item: 2
      group_type: 0
      output_dtype: $dtype
  - name: w4a8-with-offset
    requires: *int4-chips
    dims: {m: 7, e: 3, k: {size: 128, min: 64, multiple_of: 64}, n: {size: 64, min: 64, multiple_of: 64}}
    args:
      - [{shape: [$m, $k], dtype: int8, uniform: [-128, 128]}]
      - [{shape: [$e, $k, $n/8], dtype: int32, uniform: [-2147483648, 2147483648]}]
    kwargs:
      bias: [{shape: [$e, $n], dtype: float32, normal: [0, 9]}]
      scale: [{shape: [$e, 1, $n], dtype: int64, indices: {min: 989855744, below: 1006632960}}]
      offset: [{shape: [$e, 1, $n], dtype: float32, uniform: [-0.02, 0.02]}]
      per_token_scale: [{shape: [$m, 1], dtype: float32, uniform: [0.01, 0.03]}]
      group_list: {shape: [$e], values: [2, 0, 5], dtype: int64, lengths: {sum: $m, min: 0}}
      group_list_type: 1
      split_item: 2
      group_type: 0
      output_dtype: float16
  - name: w4a4
    requires: *int4-chips
    dims: {m: 7, e: 3, k: {size: 128, min: 64, multiple_of: 64}, n: {size: 64, min: 64, multiple_of: 64}}
    args:
      - [{shape: [$m, $k/8], dtype: int32, uniform: [-2147483648, 2147483648]}]
      - [{shape: [$e, $k, $n/8], dtype: int32, uniform: [-2147483648, 2147483648]}]
    kwargs:
      scale: [{shape: [$e, $n], dtype: int64, indices: {min: 989855744, below: 1006632960}}]
      per_token_scale: [{shape: [$m], dtype: float32, uniform: [0.5, 2]}]
      group_list: {shape: [$e], values: [2, 0, 5], dtype: int64, lengths: {sum: $m, min: 0}}
      group_list_type: 1
      split_item: 2
      group_type: 0
      output_dtype: float16
  - name: float8
    requires: &float8-chips {soc: [Ascend950], cann: "9.0"}
    matrix:
      scales:
        - {name: by-token, weight: [3, 144], x: [7]}
        - {name: by-tensor, weight: [3], x: [3]}
        - {name: by-block, weight: [3, 2, 2], x: [7, 2]}
      dtype: [bfloat16, float32]
    args:
      - [{shape: [7, 160], dtype: float8_e4m3fn, normal: [0, 1]}]
      - [{shape: [3, 160, 144], dtype: float8_e4m3fn, normal: [0, 1]}]
    kwargs:
      scale: [{shape: $scales.weight, dtype: float32, uniform: [0.1, 0.9]}]
      per_token_scale: [{shape: $scales.x, dtype: float32, uniform: [0.5, 2]}]
      group_list: {values: [2, 2, 7], dtype: int64}
      split_item: 2
      group_type: 0
      output_dtype: $dtype
  - name: mxfp8
    requires: *float8-chips
    matrix: {dtype: [float16, bfloat16]}
    dims: {m: 7, e: 3, k: {size: 128, min: 64, multiple_of: 64}, n: 19}
    args:
      - [{shape: [$m, $k], dtype: float8_e4m3fn, normal: [0, 1]}]
      - [{shape: [$e, $k, $n], dtype: float8_e5m2, normal: [0, 1]}]
    kwargs:
      scale: [{shape: [$e, $k/64, $n, 2], dtype: uint8, uniform: [124, 130]}]
      per_token_scale: [{shape: [$m, $k/64, 2], dtype: uint8, uniform: [124, 130]}]
      group_list: {shape: [$e], values: [2, 2, 7], dtype: int64, lengths: {sum: $m, as: ends, min: 0}}
      split_item: 2
      group_type: 0
      output_dtype: $dtype
      scale_dtype: 293
      per_token_scale_dtype: 293
  - name: mxfp4
    requires: *float8-chips
    args:
      - [{shape: [7, 64], dtype: uint8, uniform: [0, 256]}]
      - [{shape: [3, 64, 32], strides: [2048, 1, 64], dtype: uint8, uniform: [0, 256]}]
    kwargs:
      bias: [{shape: [3, 32], dtype: float32, normal: [0, 50]}]
      scale: [{shape: [3, 2, 32, 2], strides: [128, 2, 4, 1], dtype: uint8, uniform: [124, 130]}]
      per_token_scale: [{shape: [7, 2, 2], dtype: uint8, uniform: [124, 130]}]
      group_list: {values: [2, 2, 7], dtype: int64}
      split_item: 2
      group_type: 0
      output_dtype: bfloat16
      x_dtype: 296
      weight_dtype: 296
      scale_dtype: 293
      per_token_scale_dtype: 293
  - name: float8-weights
    requires: *float8-chips
    args:
      - [{shape: [7, 64], dtype: bfloat16, normal: [0, 1]}]
      - [{shape: [3, 64, 32], strides: [2048, 1, 64], dtype: float8_e4m3fn, normal: [0, 1]}]
    kwargs:
      antiquant_scale: [{shape: [3, 32], dtype: bfloat16, uniform: [0.1, 0.3]}]
      group_list: {values: [2, 2, 7], dtype: int64}
      split_item: 2
      group_type: 0
  - name: no-group-type
    args:
      - [{shape: [2, 16], dtype: float16, normal: [0, 1]}]
      - [{shape: [1, 16, 16], dtype: float16, normal: [0, 1]}]
    kwargs: {group_list: {values: [2], dtype: int64}, split_item: 2}
    raises: {type: RuntimeError, match: Requires manual passing group_type}
