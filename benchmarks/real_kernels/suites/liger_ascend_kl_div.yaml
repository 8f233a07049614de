op: liger.kl_div
reference: formulas.py:clamped_kl_div
kernel: liger_adapters.py:ascend_kl_div
dims: {rows: {size: 6, min: 1, max: 300}, d: {size: 40, min: 1}}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], uniform: [-6, -1], within: [-.inf, 0]}
      - {shape: [$rows, $d], uniform: [0, 0.1], within: [0, 1], grad: false}
      - batchmean
      - false
    grad: true
