op: torch.scatter_reduce
kernel: flag_gems.ops.scatter_reduce:scatter_reduce
dims: {rows: {size: 5, min: 1, max: 1100}, d: {size: 12, max: 1100}, n: {size: 8, max: 1100}}
edges: true
cases:
  - name: sum
    args:
      - {shape: [$rows, $d], normal: [0, 1]}
      - 0
      - {shape: [$n, $d], indices: {below: $rows}}
      - {shape: [$n, $d], normal: [0, 1]}
      - sum
    kwargs: {include_self: true}
  - name: largest
    args:
      - {shape: [$rows, $d], normal: [0, 1]}
      - 0
      - {shape: [$n, $d], indices: {below: $rows}}
      - {shape: [$n, $d], normal: [0, 1]}
      - amax
    kwargs: {include_self: false}
  - name: modes
    matrix: {reduce: [prod, mean, amax, amin], self: [true, false]}
    args:
      - {shape: [$rows, $d], normal: [0, 1]}
      - 0
      - {shape: [$n, $d], indices: {below: $rows}}
      - {shape: [$n, $d], normal: [0, 1]}
      - $reduce
    kwargs: {include_self: $self}
    edges: false
