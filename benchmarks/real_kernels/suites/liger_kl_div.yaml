op: liger.kl_div
reference: formulas.py:kl_div
kernel: liger_adapters.py:kl_div
dims: {rows: {size: 6, min: 1, max: 300}, classes: {size: 40, min: 1}}
edges: true
anchors:
  - &logs {shape: [$rows, $classes], uniform: [-6, -1], within: [-.inf, 0]}
cases:
  - name: probabilities
    args: [*logs, {shape: [$rows, $classes], uniform: [0, 0.1], within: [0, 1], grad: false}, batchmean, false]
    grad: true
  - name: logs
    args:
      - {shape: [$rows, $classes], dtype: bfloat16, uniform: [-6, -1], within: [-.inf, 0]}
      - {shape: [$rows, $classes], dtype: bfloat16, uniform: [-6, -1], within: [-.inf, 0], grad: false}
      - none
      - true
    grad: true
