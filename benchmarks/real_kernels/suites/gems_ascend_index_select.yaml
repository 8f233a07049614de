op: torch.index_select
kernel: flag_gems.runtime.backend._ascend.ops.index_select:index_select
dims: {rows: {size: 10, min: 1, max: 300}, d: {size: 40, max: 4200}, n: {size: 6, max: 4200}}
edges: true
cases:
  - name: basic
    args: [{shape: [$rows, $d], dtype: float16, normal: [0, 1]}, 0, {shape: [$n], indices: {below: $rows}}]
