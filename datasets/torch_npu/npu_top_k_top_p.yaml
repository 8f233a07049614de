op: torch_npu.npu_top_k_top_p
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: llama2, vocabulary: 32000}, {name: qwen3, vocabulary: 151936}]}
    args:
      - {shape: [3, $model.vocabulary], dtype: float32, normal: [0, 3]}
      - {values: [0.8, 0.95, 0.6], dtype: float32}
      - {values: [20, 50, 1024], dtype: int32}
  - name: awkward
    matrix:
      dtype: [float16, bfloat16, float32]
      p: [{name: none, value: null}, {name: given, value: {values: [0, 0.3, 0.75, 0.9], dtype: $dtype}}]
    args:
      - {shape: [4, 67], dtype: $dtype, normal: [0, 2]}
      - $p.value
      - {values: [5, 1, 67, 20], dtype: int32}
  - name: p-alone
    args: [{shape: [3, 67], dtype: float32, normal: [0, 1]}, {values: [0.2, 0.5, 0.9], dtype: float32}]
  - name: ties-with-the-kth-stay
    args: [{values: [[1, 3, 2, 2, 0, 2]], dtype: float32}, null, {values: [2], dtype: int32}]
