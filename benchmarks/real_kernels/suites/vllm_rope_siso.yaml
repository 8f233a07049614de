op: vllm.rope_siso
reference: formulas.py:rope_of_tokens
kernel: vllm_ascend.ops.triton.rope:rope_forward_triton_siso
dims:
  tokens: {size: 5, max: 300}
  heads: {size: 3, min: 1, max: 130}
  half: {size: 8, min: 1, max: 130}
  rest: {size: 6, max: 260}
  positions: {size: 20, min: 1, max: 300}
edges: true
cases:
  - name: tables
    args:
      - {shape: [$tokens, $heads, 2*$half+$rest], dtype: bfloat16, normal: [0, 1], overwritten: true}
      - &table {shape: [$tokens, $half], dtype: bfloat16, uniform: [-1, 1], within: [-1, 1]}
      - *table
    kwargs: {rope_dim: 2*$half, is_neox_style: true}
  - name: cache
    args: [{shape: [$tokens, $heads, 2*$half+$rest], normal: [0, 1], overwritten: true}]
    kwargs:
      cos_sin_cache: {shape: [$positions, 2*$half], uniform: [-1, 1], within: [-1, 1]}
      positions: {shape: [$tokens], indices: {below: $positions}}
      rope_dim: 2*$half
      is_neox_style: false
