op: torch.nn.functional.adaptive_avg_pool2d
kernel: flag_gems.ops.adaptive_avg_pool2d:adaptive_avg_pool2d
dims:
  batch: {size: 2, max: 20}
  channels: {size: 5, max: 70}
  height: {size: 7, min: 1, max: 300}
  width: {size: 10, min: 1, max: 300}
edges: true
cases:
  - name: basic
    args: [{shape: [$batch, $channels, $height, $width], normal: [0, 1]}, [3, 4]]
