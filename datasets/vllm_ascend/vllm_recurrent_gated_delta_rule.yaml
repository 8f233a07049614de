op: torch.ops._C_ascend.npu_recurrent_gated_delta_rule
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: speculative
    matrix: {state: [bfloat16, float32]}
    args:
      - {shape: [7, 2, 32], dtype: bfloat16, normal: [0, 0.18]}
      - {shape: [7, 2, 32], dtype: bfloat16, normal: [0, 0.18]}
      - {shape: [7, 4, 16], dtype: bfloat16, normal: [0, 1]}
      - {shape: [7, 4, 16, 32], dtype: $state, normal: [0, 1]}
    kwargs:
      beta: {shape: [7, 4], dtype: bfloat16, uniform: [0, 1]}
      scale: 0.18
      ssm_state_indices: {values: [4, 0, 2, 5, 1, 3, 6], dtype: int32}
      g: {shape: [7, 4], dtype: float32, uniform: [-1, 0]}
      actual_seq_lengths: {values: [0, 4, 3], dtype: int32}
      num_accepted_tokens: {values: [2, 1], dtype: int32}
  - name: offset-and-padding
    matrix: {state: [float32]}
    args:
      - {shape: [7, 2, 32], dtype: bfloat16, normal: [0, 0.18]}
      - {shape: [7, 2, 32], dtype: bfloat16, normal: [0, 0.18]}
      - {shape: [7, 4, 16], dtype: bfloat16, normal: [0, 1]}
      - {shape: [7, 4, 16, 32], dtype: $state, normal: [0, 1]}
    kwargs:
      beta: {shape: [7, 4], dtype: bfloat16, uniform: [0, 1]}
      scale: 0.18
      ssm_state_indices: {values: [4, 0, 2, 5, 1, 3, 6], dtype: int32}
      g: {shape: [7, 4], dtype: float32, uniform: [-1, 0]}
      actual_seq_lengths: {values: [1, 2, 0, 3], dtype: int32}
