op: torch_npu.npu_dynamic_quant
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, hidden: 4096}, {name: deepseek-v3, hidden: 7168}], dtype: [float16, bfloat16]}
    args: [{shape: [16, $model.hidden], dtype: $dtype, normal: [0, 1]}]
  - name: smoothed
    matrix: {dtype: [float16, bfloat16], hidden: [1, 17, 129]}
    args: [{shape: [3, 5, $hidden], dtype: $dtype, normal: [0, 1]}]
    kwargs: {smooth_scales: {shape: [$hidden], dtype: $dtype, uniform: [0.5, 2]}}
  - name: experts
    args: [{shape: [7, 33], dtype: float16, normal: [0, 1]}]
    kwargs:
      smooth_scales: {shape: [3, 33], dtype: float16, uniform: [0.5, 2]}
      group_index: {values: [2, 3, 7], dtype: int32}
  - name: int4
    args: [{shape: [5, 24], dtype: float16, normal: [0, 1]}]
    kwargs: {dst_type: 16}  # torch.quint4x2
  - name: float8
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {type: [float8_e4m3fn, float8_e5m2]}
    args:
      - {shape: [8, 160], dtype: bfloat16, normal: [0, 1]}
    kwargs: {dst_type: $type}
