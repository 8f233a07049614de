op: torch_npu.npu_add_layer_norm
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix:
      model: [{name: qwen2-vl-vision, hidden: 1280}, {name: bert-large, hidden: 1024}]
      dtype: [float16, bfloat16, float32]
    args:
      - {shape: [2, 16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [2, 16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: $dtype, uniform: [0.5, 1.5]}
      - {shape: [$model.hidden], dtype: $dtype, normal: [0, 1]}
      - 1e-5
      - true
    grad: true
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], hidden: [17, 129], sum: [false, true]}
    args:
      - {shape: [3, 5, $hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 5, $hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$hidden], dtype: $dtype, normal: [0, 1]}
      - 0.01
      - $sum
    grad: true
  - name: mean-far-from-zero
    args:
      - {shape: [4, 96], dtype: float32, normal: [100, 1]}
      - {shape: [4, 96], dtype: float16, normal: [0, 1]}
      - {shape: [96], dtype: float32, normal: [0, 1]}
      - {shape: [96], dtype: float32, normal: [0, 1]}
