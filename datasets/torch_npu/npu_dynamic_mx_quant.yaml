op: torch_npu.npu_dynamic_mx_quant
requires: {soc: [Ascend950], cann: "9.0"}
cases:
  - name: float4
    matrix: {type: [{name: e2m1, code: 296}, {name: e1m2, code: 297}], mode: [rint, round, floor]}
    args:
      - {shape: [2, 96], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      dst_type: $type.code
      round_mode: $mode
  - name: float8
    matrix: {dtype: [float16, bfloat16], type: [{name: e4m3, code: 292}, {name: e5m2, code: 291}], alg: [0, 1]}
    args:
      - {shape: [3, 136], dtype: $dtype, normal: [0, 1]}
    kwargs:
      dst_type: $type.code
      scale_alg: $alg
  - name: first-axis
    matrix: {type: [{name: e4m3, code: 292}, {name: e2m1, code: 296}]}
    args:
      - {shape: [130, 2, 4], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      dst_type: $type.code
      axis: 0
      block_size: 64
