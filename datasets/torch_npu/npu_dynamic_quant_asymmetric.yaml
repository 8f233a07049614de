op: torch_npu.npu_dynamic_quant_asymmetric
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, hidden: 4096}], dtype: [float16, bfloat16]}
    args: [{shape: [16, $model.hidden], dtype: $dtype, normal: [1, 1]}]
  - name: experts
    matrix: {dtype: [float16, bfloat16]}
    dims: {rows: 7, groups: {size: 3, min: 1, max: 1024}, d: 33}
    args: [{shape: [$rows, $d], dtype: $dtype, uniform: [-1, 5]}]
    kwargs:
      smooth_scales: {shape: [$groups, $d], dtype: $dtype, uniform: [0.5, 2]}
      group_index: {shape: [$groups], values: [2, 3, 7], dtype: int32, lengths: {sum: $rows, as: ends}}
  - name: int4
    args: [{shape: [5, 24], dtype: float16, normal: [0, 1]}]
    kwargs: {dst_type: 16}  # torch.quint4x2
  - name: float8
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {type: [float8_e4m3fn, float8_e5m2]}
    args: [{shape: [8, 160], dtype: bfloat16, normal: [1, 1]}]
    kwargs: {dst_type: $type}
  - name: other-scales
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix:
      mode: [{name: perchannel, smoothed: 9}, {name: pertensor, smoothed: 40}]
      type: [int8, float8_e4m3fn]
    args: [{shape: [2, 9, 40], dtype: float16, normal: [0, 1]}]
    kwargs:
      smooth_scales: {shape: [$mode.smoothed], dtype: float16, uniform: [0.5, 2]}
      quant_mode: $mode.name
      dst_type: $type
