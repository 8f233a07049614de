op: torch_npu.npu_mm_all_reduce_base
requires: {soc: [Ascend910B]}
cases:
  - name: plain
    matrix: {dtype: [float16, bfloat16], ranks: [2, 4]}
    ranks: $ranks
    args:
      - {shape: [5, 72], dtype: $dtype, normal: [0, 1]}
      - {shape: [72, 40], dtype: $dtype, normal: [0, 1]}
      - {group: tensors}
  - name: bias-and-residual
    matrix: {dtype: [float16, bfloat16]}
    ranks: 2
    args:
      - {shape: [2, 3, 64], dtype: $dtype, normal: [0, 1]}
      - {shape: [64, 48], dtype: $dtype, normal: [0, 1], strides: [1, 64]}
      - {group: tensors}
    kwargs:
      bias: {shape: [48], dtype: $dtype, normal: [0, 4]}
      x3: {shape: [2, 3, 48], dtype: $dtype, normal: [0, 4]}
  - name: int8-weight
    matrix:
      dtype: [float16, bfloat16]
      scale: [{name: channel, shape: [64], group: 0}, {name: group, shape: [4, 64], group: 32}]
    ranks: 2
    args:
      - {shape: [4, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [128, 64], dtype: int8, uniform: [-128, 128]}
      - {group: tensors}
    kwargs:
      antiquant_scale: {shape: $scale.shape, dtype: $dtype, uniform: [0.01, 0.02]}
      antiquant_offset: {shape: $scale.shape, dtype: $dtype, uniform: [-8, 8]}
      antiquant_group_size: $scale.group
  - name: int8
    matrix: {scale: [float32, bfloat16]}
    ranks: 2
    args:
      - {shape: [6, 64], dtype: int8, uniform: [-128, 128]}
      - {shape: [64, 32], dtype: int8, uniform: [-128, 128]}
      - {group: tensors}
    kwargs:
      bias: {shape: [32], dtype: int32, uniform: [-20000, 20000]}
      dequant_scale: {shape: [32], dtype: $scale, uniform: [0.001, 0.002]}
      pertoken_scale: {shape: [6], dtype: float32, uniform: [0.5, 2]}
  - name: models-qwen3-8b-attention-output
    ranks: 8
    args:
      - {shape: [4, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [512, 4096], dtype: bfloat16, normal: [0, 0.02]}
      - {group: tensors}
