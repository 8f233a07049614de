op: fla.causal_conv1d
reference: sequence_formulas.py:causal_conv1d
kernel: fla.modules.convolution:causal_conv1d
dims:
  batch: {size: 2, min: 1, max: 9}
  one: {size: 1, min: 1, max: 1}
  tokens: {size: 11, min: 1, max: 600}
  d: {size: 20, min: 1, max: 600}
  width: {size: 4, min: 1, max: 8}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: batched
    args:
      - {shape: [$batch, $tokens, $d], normal: [0, 1]}
      - {shape: [$d, $width], normal: [0, 1]}
      - {shape: [$d], normal: [0, 1]}
      - {shape: [$batch, $tokens, $d], normal: [0, 1]}
      - {shape: [$batch, $d, $width], normal: [0, 1]}
      - true
      - silu
    grad: true
  - name: packed
    args:
      - {shape: [$one, $tokens, $d], normal: [0, 1]}
      - {shape: [$d, $width], normal: [0, 1]}
      - {shape: [$d], normal: [0, 1]}
      - {shape: [$one, $tokens, $d], normal: [0, 1]}
      - {shape: [$batch, $d, $width], normal: [0, 1]}
      - true
      - silu
    kwargs:
      cu_seqlens: {shape: [$batch+1], dtype: int32, lengths: {sum: $tokens, as: offsets}}
    grad: true
