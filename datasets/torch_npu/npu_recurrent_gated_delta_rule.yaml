op: torch_npu.npu_recurrent_gated_delta_rule
requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
# Only CANN 9.1 takes a state with strides.
cases:
  - name: models
    matrix: {model: [qwen3-next]}
    args:
      - {shape: [2, 4, 128], dtype: bfloat16, normal: [0, 0.088]}
      - {shape: [2, 4, 128], dtype: bfloat16, normal: [0, 0.088]}
      - {shape: [2, 8, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [3, 8, 128, 128], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      beta: {shape: [2, 8], dtype: bfloat16, uniform: [0, 1]}
      scale: 0.0884
      actual_seq_lengths: {values: [1, 1], dtype: int32}
      ssm_state_indices: {values: [2, 0], dtype: int32}
      g: {shape: [2, 8], dtype: float32, uniform: [-1, 0]}
  - name: speculative
    args: &five_tokens
      - {shape: [5, 2, 32], dtype: bfloat16, normal: [0, 0.18]}
      - {shape: [5, 2, 32], dtype: bfloat16, normal: [0, 0.18]}
      - {shape: [5, 4, 16], dtype: bfloat16, normal: [0, 1]}
      - {shape: [6, 4, 16, 32], dtype: bfloat16, normal: [0, 1], contiguous: true}
    kwargs:
      beta: {shape: [5, 4], dtype: bfloat16, uniform: [0, 1]}
      scale: 0.18
      actual_seq_lengths: {values: [3, 2], dtype: int32}
      ssm_state_indices: {values: [4, 0, 2, 5, 1], dtype: int32}
      num_accepted_tokens: {values: [2, 1], dtype: int32}
      g: {shape: [5, 4], dtype: float32, uniform: [-1, 0]}
  - name: decay-by-channel
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
    args: *five_tokens
    kwargs:
      beta: {shape: [5, 4], dtype: bfloat16, uniform: [0, 1]}
      scale: 0.18
      actual_seq_lengths: {values: [3, 2], dtype: int32}
      ssm_state_indices: {values: [4, 0, 2, 5, 1], dtype: int32}
      g: {shape: [5, 4], dtype: float32, uniform: [-1, 0]}
      gk: {shape: [5, 4, 32], dtype: float32, uniform: [-1, 0]}
