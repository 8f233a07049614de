op: torch_npu.npu_group_quant
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, hidden: 7168}], dtype: [float16, bfloat16]}
    args:
      - {shape: [16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, $model.hidden], dtype: float32, uniform: [20, 50]}
      - {values: [3, 3, 12, 16], dtype: int32}
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32]}
    dims: {rows: 7, groups: {size: 3, min: 1}, d: 33}
    args:
      - {shape: [$rows, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$groups, $d], dtype: $dtype, uniform: [20, 90]}
      - {shape: [$groups], values: [0, 2, 7], dtype: int64, lengths: {sum: $rows, as: ends, min: 0}}
    kwargs: {offset: {values: [3], dtype: $dtype}}
  - name: int4
    args:
      - {shape: [7, 24], dtype: float32, normal: [0, 1]}
      - {shape: [2, 24], dtype: float32, uniform: [2, 6]}
      - {values: [2, 7], dtype: int32}
    kwargs: {dst_dtype: 16}  # torch.quint4x2
