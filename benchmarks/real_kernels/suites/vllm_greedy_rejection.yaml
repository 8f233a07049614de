op: vllm.greedy_rejection
reference: sequence_formulas.py:greedy_rejection
kernel: vllm_adapters.py:greedy_rejection
dims:
  batch: {size: 6, min: 1, max: 1100}
  tokens: {size: 12, min: 1, max: 1100}
  one: {size: 1, min: 1, max: 1}
edges: true
cases:
  - name: ragged
    args:
      - {shape: [$batch], dtype: int32, lengths: {sum: $tokens, min: 0, as: ends}}
      - {shape: [$tokens], dtype: int32, indices: {below: 2}}
      - {shape: [$tokens], indices: {below: 2}}
      - {shape: [$batch, $one], dtype: int32, indices: {below: 1000}}
      - {shape: [$batch], dtype: bool, uniform: [0, 1]}
  - name: one-draft
    args:
      - {shape: [$batch], dtype: int32, lengths: {sum: $batch, min: 1, as: ends}}
      - {shape: [$batch], dtype: int32, indices: {below: 2}}
      - {shape: [$batch], indices: {below: 2}}
      - {shape: [$batch, $one], dtype: int32, indices: {below: 1000}}
      - {shape: [$batch], dtype: bool, uniform: [0, 1]}
