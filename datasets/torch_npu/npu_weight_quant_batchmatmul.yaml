op: torch_npu.npu_weight_quant_batchmatmul
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix: {model: [{name: qwen2.5-7b-kv, k: 3584, n: 512}], dtype: [float16, bfloat16]}
    args:
      - {shape: [8, $model.k], dtype: $dtype, normal: [0, 1], contiguous: true}
      - {shape: [$model.k, $model.n], strides: [1, $model.k], dtype: int8, uniform: [-128, 128]}
      - {shape: [$model.n], dtype: $dtype, uniform: [0.0005, 0.001]}
  - name: offset-and-bias
    matrix: {types: [{name: float16, bias: float16}, {name: bfloat16, bias: float32}], scales: [[1], [1, 19]]}
    args:
      - {shape: [5, 33], dtype: $types.name, normal: [0, 1]}
      - {shape: [33, 19], dtype: int8, uniform: [-128, 128]}
      - {shape: $scales, dtype: $types.name, uniform: [0.005, 0.01]}
      - {shape: $scales, dtype: $types.name, uniform: [-9, 9]}
    kwargs: {bias: {shape: [19], dtype: $types.bias, normal: [0, 1]}}
  - name: groups
    matrix:
      weight:
        - {name: int8, value: {shape: [80, 16], dtype: int8, uniform: [-128, 128]}}
        - {name: int4, value: {shape: [80, 2], dtype: int32, uniform: [-2147483648, 2147483648]}}
    args:
      - {shape: [5, 80], dtype: float16, normal: [0, 1]}
      - $weight.value
      - {shape: [3, 16], dtype: float16, uniform: [0.005, 0.02]}
      - {shape: [3, 16], dtype: float16, uniform: [-3, 3]}
    kwargs: {antiquant_group_size: 32}
  - name: int8-result
    args:
      - {shape: [5, 33], dtype: float16, normal: [0, 1]}
      - {shape: [33, 19], dtype: int8, uniform: [-128, 128]}
      - {shape: [19], dtype: float16, uniform: [0.005, 0.01]}
      - null
      - {shape: [19], dtype: float32, uniform: [5, 20]}
      - {shape: [19], dtype: float32, uniform: [-9, 9]}
  - name: float8
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [5, 33], dtype: $dtype, normal: [0, 1], contiguous: true}
      - {shape: [33, 19], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [19], dtype: $dtype, uniform: [0.1, 0.3]}
    kwargs: {bias: {shape: [19], dtype: $dtype, normal: [0, 1]}}
  # Each float32 of the weight holds eight float4 values.
  - name: float4
    requires: {soc: [Ascend950], cann: "9.1", torch: "2.7"}
    matrix: {scales: [float8_e8m0fnu, bfloat16]}
    dims: {k: {size: 128, min: 64, multiple_of: 64}, n: {size: 64, min: 64, multiple_of: 64}}
    args:
      - {shape: [5, $k], dtype: bfloat16, normal: [0, 1], contiguous: true}
      - {shape: [$k, $n/8], dtype: float32, normal: [0, 1]}
      - {shape: [$k/32, $n], dtype: $scales, uniform: [0.05, 0.5]}
    kwargs: {antiquant_group_size: 32}
