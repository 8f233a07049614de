op: torch_npu._npu_rotary_embedding
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, query: 4096, key: 1024}], dtype: [float16, bfloat16]}
    args:
      - {shape: [16], dtype: int64, uniform: [0, 512]}
      - {shape: [16, $model.query], dtype: $dtype, normal: [0, 1]}
      - {shape: [16, $model.key], dtype: $dtype, normal: [0, 1]}
      - 128
      - {shape: [512, 128], dtype: $dtype, uniform: [-1, 1]}
      - true
  - name: awkward
    matrix: {dtype: [float16, bfloat16], neox: [false, true]}
    args:
      - {shape: [5], dtype: int64, uniform: [0, 11]}
      - {shape: [5, 192], dtype: $dtype, normal: [0, 1]}
      - {shape: [5, 64], dtype: $dtype, normal: [0, 1]}
      - 64
      - {shape: [11, 64], dtype: $dtype, uniform: [-1, 1]}
      - $neox
