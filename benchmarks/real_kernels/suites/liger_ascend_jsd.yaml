op: liger.jsd
reference: formulas.py:jensen_shannon
kernel: liger_adapters.py:ascend_jsd
dims: {rows: {size: 6, min: 1, max: 300}, d: {size: 40, min: 1}}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], uniform: [-6, -1], within: [-.inf, 0]}
      - {shape: [$rows, $d], uniform: [-6, -1], within: [-.inf, 0], grad: false}
      - {shape: [$rows], indices: {below: $d, padding: -100}}
      - 0.5
      - -100
    grad: true
