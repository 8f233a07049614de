op: torch_npu.npu_trans_quant_param
requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, hidden: 4096}]}
    args: [{shape: [$model.hidden], dtype: float32, uniform: [0.0001, 0.01]}]
  - name: offset
    matrix: {scales: [[1], [17]]}
    args:
      - {shape: $scales, dtype: float32, normal: [0, 1]}
      - {shape: [17], dtype: float32, uniform: [-300, 300]}
  # The first two scales lie halfway between two values of 19 bits, and the third rounds up to the next power of two.
  - name: rounded
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
    args: [{values: [1.00048828125, -1.00146484375, 1.9999, 0.3, -0.007], dtype: float32}]
    kwargs: {round_mode: 1}
