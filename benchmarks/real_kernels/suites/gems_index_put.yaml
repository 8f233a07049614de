op: torch.index_put
kernel: flag_gems.ops.index_put:index_put
dims:
  rows: {size: 10, min: 1, max: 1100}
  columns: {size: 3, min: 1, max: 70}
  d: {size: 12, max: 4200}
  n: {size: 6, max: 1100}
edges: true
cases:
  - name: rows
    args:
      - {shape: [$rows, $d], normal: [0, 1]}
      - [{shape: [$n], indices: {below: $rows, distinct: true}}]
      - {shape: [$n, $d], normal: [0, 1]}
      - false
  - name: accumulated
    args:
      - {shape: [$rows, $columns, $d], normal: [0, 1]}
      - [{shape: [$n], indices: {below: $rows}}, {shape: [$n], indices: {below: $columns}}]
      - {shape: [$n, $d], normal: [0, 1]}
      - true
  - name: masked
    args:
      - {shape: [$rows, $d], normal: [0, 1]}
      - [{shape: [$rows, $d], dtype: bool, uniform: [0, 1]}]
      - {shape: [], normal: [0, 1]}
    edges: false
  - name: from-the-end
    args: [{shape: [$rows, $d], normal: [0, 1]}, [{values: [-1, 2, -4]}], {shape: [$d], normal: [0, 1]}]
    edges: false
