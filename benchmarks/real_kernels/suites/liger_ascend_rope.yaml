op: liger.rope
reference: formulas.py:rope_by_halves
kernel: liger_adapters.py:ascend_rope
dims:
  batch: {size: 2, min: 1, max: 20}
  tokens: {size: 5, max: 130}
  heads: {size: 4, min: 1, max: 130}
  kv_heads: {size: 3, min: 1, max: 130}
  half: {size: 8, min: 1, max: 260}
edges: true
cases:
  - name: basic
    args:
      - {shape: [$batch, $heads, $tokens, 2*$half], normal: [0, 1], overwritten: true}
      - {shape: [$batch, $kv_heads, $tokens, 2*$half], normal: [0, 1], overwritten: true}
      - &table {shape: [1, $tokens, $half], uniform: [-1, 1], within: [-1, 1], grad: false}
      - *table
    grad: true
    upstream: {overwritten: true}
