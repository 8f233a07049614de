op: torch.nn.functional.cross_entropy
kernel: gems_adapters.py:cross_entropy
dims:
  rows: {size: 6, min: 1, max: 300}
  classes: {size: 40, min: 1}
  d: {size: 5, min: 1, max: 300}
edges: true
cases:
  - name: indices
    args:
      - {shape: [$rows, $classes], normal: [0, 2]}
      - {shape: [$rows], indices: {below: $classes, padding: -100}}
      - {shape: [$classes], uniform: [0.5, 2], within: [0.01, 100], grad: false}
    kwargs: {reduction: mean, ignore_index: -100, label_smoothing: 0.1}
    grad: true
  - name: images
    args:
      - {shape: [$rows, $classes, $d], dtype: float16, normal: [0, 2]}
      - {shape: [$rows, $d], indices: {below: $classes, padding: -100}}
    kwargs: {reduction: mean}
    grad: true
  - name: probabilities
    args:
      - {shape: [$rows, $classes], normal: [0, 2]}
      - {shape: [$rows, $classes], uniform: [0, 0.05], within: [0, 1], grad: false}
      - {shape: [$classes], uniform: [0.5, 2], within: [0.01, 100], grad: false}
    kwargs: {reduction: mean, label_smoothing: 0.1}
    edges: {skip: [long]}
    grad: true
