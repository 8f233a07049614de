op: fla.rotary
reference: sequence_formulas.py:rotary_embedding
kernel: fla.modules.rotary:rotary_embedding
dims:
  batch: {size: 2, min: 1, max: 9}
  one: {size: 1, min: 1, max: 1}
  tokens: {size: 11, min: 1, max: 600}
  heads: {size: 3, min: 1, max: 17}
  half: {size: 8, min: 1, max: 128}
  rest: {size: 6, max: 130}
  spare: {size: 4, max: 40}
edges: true
cases:
  - name: batched
    args:
      - {shape: [$batch, $tokens, $heads, 2*$half+$rest], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$tokens+$spare, $half], dtype: bfloat16, uniform: [-1, 1], within: [-1, 1], grad: false}
      - {shape: [$tokens+$spare, $half], dtype: bfloat16, uniform: [-1, 1], within: [-1, 1], grad: false}
      - false
    kwargs: {seqlen_offsets: 2}
    grad: true
  - name: packed
    args:
      - {shape: [$one, $tokens, $heads, 2*$half+$rest], normal: [0, 1]}
      - {shape: [$tokens+$spare, $half], uniform: [-1, 1], within: [-1, 1], grad: false}
      - {shape: [$tokens+$spare, $half], uniform: [-1, 1], within: [-1, 1], grad: false}
      - true
    kwargs:
      seqlen_offsets: {shape: [$batch], indices: {below: $spare+1}}
      cu_seqlens: {shape: [$batch+1], dtype: int32, lengths: {sum: $tokens, as: offsets}}
    grad: true
