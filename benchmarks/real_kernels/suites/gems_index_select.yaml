op: torch.index_select
kernel: flag_gems.ops.index_select:index_select
dims:
  rows: {size: 10, min: 1, max: 4200}
  d: {size: 12, max: 4200}
  n: {size: 6, max: 4200}
  outer: {size: 3, max: 70}
edges: true
cases:
  - name: rows
    args: [{shape: [$rows, $d], dtype: float16, normal: [0, 1]}, 0, {shape: [$n], indices: {below: $rows}}]
  - name: middle
    args: [{shape: [$outer, $rows, $d], normal: [0, 1]}, 1, {shape: [$n], indices: {below: $rows}}]
