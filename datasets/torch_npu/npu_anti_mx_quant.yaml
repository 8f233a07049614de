op: torch_npu.npu_anti_mx_quant
requires: {soc: [Ascend950], cann: "9.1"}
cases:
  - name: float8
    matrix: {type: [{name: float8_e4m3fn, code: 292}, {name: float8_e5m2, code: 291}], dtype: [float16, bfloat16, float32]}
    args:
      - {shape: [3, 136], dtype: $type.name, normal: [0, 9]}
      - {shape: [3, 3, 2], dtype: uint8, uniform: [124, 130]}
    kwargs: {src_type: $type.code, dst_type: $dtype}
  - name: float4
    matrix: {type: [{name: e2m1, code: 296}, {name: e1m2, code: 297}]}
    dims: {rows: 3, d: {size: 128, min: 64, multiple_of: 64}}
    args:
      - {shape: [$rows, $d/2], dtype: uint8, uniform: [0, 256]}
      - {shape: [$rows, $d/64, 2], dtype: uint8, uniform: [124, 130]}
    kwargs: {src_type: $type.code}
