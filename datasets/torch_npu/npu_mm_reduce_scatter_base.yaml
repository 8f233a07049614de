op: torch_npu.npu_mm_reduce_scatter_base
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: plain
    matrix: {dtype: [float16, bfloat16], ranks: [2, 4]}
    ranks: $ranks
    args:
      - {shape: [12, 264], dtype: $dtype, normal: [0, 1]}
      - {shape: [264, 40], dtype: $dtype, normal: [0, 1]}
      - {group: tensors}
      - $ranks
  # The mode that communicates on the vector cores gets a group of its own, since its buffers are laid out differently.
  - name: vector-cores
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
    ranks: 2
    args:
      - {shape: [6, 256], dtype: float16, normal: [0, 1]}
      - {shape: [256, 48], dtype: float16, normal: [0, 1], strides: [1, 256]}
      - {group: vector-cores}
      - 2
    kwargs: {comm_mode: aiv, bias: {shape: [48], dtype: float16, normal: [0, 8]}}
  - name: int8
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16]}
    ranks: 2
    args:
      - {shape: [6, 256], dtype: int8, uniform: [-128, 128]}
      - {shape: [256, 32], dtype: int8, uniform: [-128, 128]}
      - {group: vector-cores}
      - 2
    kwargs:
      x1_scale: {shape: [6, 1], dtype: float32, uniform: [0.5, 2]}
      x2_scale: {shape: [1, 32], dtype: float32, uniform: [0.001, 0.002]}
      output_dtype: $dtype
      comm_mode: aiv
