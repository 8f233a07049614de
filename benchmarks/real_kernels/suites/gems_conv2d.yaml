op: torch.nn.functional.conv2d
kernel: flag_gems.ops.conv2d:conv2d
dims:
  batch: {size: 2, min: 1, max: 9}
  groups: {size: 2, min: 1, max: 3}
  inputs: {size: 4, min: 1, max: 40}
  outputs: {size: 5, min: 1, max: 40}
  height: {size: 7, min: 3, max: 20}
  width: {size: 6, min: 3, max: 20}
edges: true
cases:
  - name: grouped
    args:
      - {shape: [$batch, $groups*$inputs, $height, $width], normal: [0, 1]}
      - {shape: [$groups*$outputs, $inputs, 3, 2], normal: [0, 1]}
      - {shape: [$groups*$outputs], normal: [0, 1]}
      - [2, 1]
      - [1, 2]
      - [1, 1]
      - $groups
    grad: true
  - name: same
    args:
      - {shape: [$batch, $inputs, $height, $width], normal: [0, 1]}
      - {shape: [$outputs, $inputs, 2, 3], normal: [0, 1]}
    kwargs: {padding: same, dilation: 1}
    edges: {skip: [sizes, layouts]}
