op: sgl.swiglu_quant
reference: formulas.py:quantised_swiglu
kernel: sgl_adapters.py:swiglu_quant
dims: {rows: {size: 10, max: 300}, d: {size: 32, min: 1}, experts: {size: 3, min: 1, max: 300}}
edges: true
cases:
  - name: counts
    args:
      - {shape: [$rows, 2*$d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$experts], lengths: {sum: $rows, min: 0}}
      - 1
      - true
  - name: ends
    args:
      - {shape: [$rows, 2*$d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$experts], dtype: int32, lengths: {sum: $rows, min: 0, as: ends}}
      - 0
      - false
