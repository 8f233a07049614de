op: torch_npu.npu_anti_quant
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, hidden: 4096}], dtype: [float16, bfloat16]}
    args:
      - {shape: [16, $model.hidden], dtype: int8, uniform: [-128, 128]}
      - {shape: [$model.hidden], dtype: float32, uniform: [0.01, 0.05]}
    kwargs: {dst_dtype: $dtype}
  - name: offset
    matrix: {dtype: [float32, bfloat16], scales: [1, 17]}
    args:
      - {shape: [3, 5, 17], dtype: int8, uniform: [-128, 128]}
      - {shape: [$scales], dtype: $dtype, uniform: [0.01, 0.05]}
    kwargs: {offset: {shape: [$scales], dtype: $dtype, uniform: [-9, 9]}}
  - name: int4
    dims: {d: {size: 24, min: 8, multiple_of: 8}}
    args:
      - {shape: [5, $d/8], dtype: int32, uniform: [-2147483648, 2147483648], contiguous: true}
      - {shape: [$d], dtype: float32, uniform: [0.1, 0.5]}
    kwargs: {src_dtype: 16}  # torch.quint4x2
  - name: float16-result
    requires: {soc: [Ascend910B, Ascend910_93, Ascend310P]}
    dims: {d: {size: 64, min: 32, multiple_of: 32}}
    args:
      - {shape: [5, $d], dtype: int8, uniform: [-128, 128]}
      - {shape: [$d], dtype: float32, uniform: [0.01, 0.05]}
