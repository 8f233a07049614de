op: torch_npu.npu_ring_attention_update
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: models
    matrix: {model: [llama3-8b]}
    args:
      - &model {shape: [16, 1, 4096], dtype: bfloat16, normal: [0, 1]}
      - &model-max {shape: [1, 32, 16, 8], strides: [512, 16, 1, 0], dtype: float32, normal: [4, 2]}
      - &model-sum {shape: [1, 32, 16, 8], strides: [512, 16, 1, 0], dtype: float32, uniform: [1, 50]}
      - *model
      - *model-max
      - *model-sum
  - name: awkward
    matrix: {data: [{name: float16, max: 0}, {name: bfloat16, max: 0}, {name: float32, max: 100}]}
    args:
      - &output {shape: [5, 2, 48], dtype: $data.name, normal: [0, 1]}
      - &max {shape: [2, 3, 5, 8], strides: [15, 5, 1, 0], dtype: float32, normal: [$data.max, 2]}
      - &sum {shape: [2, 3, 5, 8], strides: [15, 5, 1, 0], dtype: float32, uniform: [1, 9]}
      - *output
      - *max
      - *sum
  - name: packed
    args:
      - &packed {shape: [5, 3, 64], dtype: float16, normal: [0, 1]}
      - &packed-max {shape: [5, 3, 8], strides: [3, 1, 0], dtype: float32, normal: [0, 2]}
      - &packed-sum {shape: [5, 3, 8], strides: [3, 1, 0], dtype: float32, uniform: [1, 9]}
      - *packed
      - *packed-max
      - *packed-sum
    kwargs: {actual_seq_qlen: {values: [0, 2, 5], dtype: int64}, input_layout: TND, input_softmax_layout: TND}
