op: torch_npu.npu_chunk_gated_delta_rule
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: across-chunks
    args:
      - {shape: [73, 1, 32], dtype: bfloat16, normal: [0, 0.17]}
      - {shape: [73, 1, 32], dtype: bfloat16, normal: [0, 0.17]}
      - {shape: [73, 2, 16], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      beta: {shape: [73, 2], dtype: bfloat16, uniform: [0.05, 0.95]}
      initial_state: {shape: [2, 2, 16, 32], dtype: bfloat16, normal: [0, 1]}
      actual_seq_lengths: {values: [3, 70], dtype: int32}
      scale: 0.18
      g: {shape: [73, 2], dtype: float32, uniform: [-0.3, 0]}
  - name: no-decay
    args:
      - {shape: [6, 2, 32], dtype: bfloat16, normal: [0, 0.17]}
      - {shape: [6, 2, 32], dtype: bfloat16, normal: [0, 0.17]}
      - {shape: [6, 2, 16], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      beta: {shape: [6, 2], dtype: bfloat16, uniform: [0.05, 0.95]}
      initial_state: {shape: [1, 2, 16, 32], dtype: bfloat16, normal: [0, 1]}
      actual_seq_lengths: {values: [6], dtype: int32}
      scale: 0.18
