op: liger.tvd
reference: formulas.py:total_variation
kernel: liger_adapters.py:ascend_tvd
dims: {rows: {size: 6, min: 1, max: 300}, d: {size: 40, min: 1}}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], uniform: [0, 0.1], within: [0, 1]}
      - {shape: [$rows, $d], uniform: [0, 0.1], within: [0, 1], grad: false}
      - {shape: [$rows], indices: {below: $d, padding: -100}}
      - batchmean
      - -100
    grad: true
