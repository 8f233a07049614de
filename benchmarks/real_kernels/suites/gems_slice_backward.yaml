op: torch.ops.aten.slice_backward
kernel: flag_gems.ops.slice_backward:slice_backward
edges: true
cases:
  - name: strided
    args: [{shape: [$rows, $n], normal: [0, 1]}, [$rows, 2*$n+3], 1, 1, 2*$n+1, 2]
    dims: {rows: 6, n: 20}
  - name: rows
    args: [{shape: [$n, $d], dtype: float16, normal: [0, 1]}, [$n+4, $d], 0, 2, $n+2, 1]
    dims: {n: 6, d: 20}
