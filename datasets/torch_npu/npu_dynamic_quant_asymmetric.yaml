op: torch_npu.npu_dynamic_quant_asymmetric
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, hidden: 4096}], dtype: [float16, bfloat16]}
    args: [{shape: [16, $model.hidden], dtype: $dtype, normal: [1, 1]}]
  - name: experts
    matrix: {dtype: [float16, bfloat16]}
    args: [{shape: [7, 33], dtype: $dtype, uniform: [-1, 5]}]
    kwargs:
      smooth_scales: {shape: [3, 33], dtype: $dtype, uniform: [0.5, 2]}
      group_index: {values: [2, 3, 7], dtype: int32}
  - name: int4
    args: [{shape: [5, 24], dtype: float16, normal: [0, 1]}]
    kwargs: {dst_type: 16}  # torch.quint4x2
