op: torch_npu.npu_quant_grouped_matmul_dequant
requires: {soc: [Ascend310P], cann: "8.5"}
dims: {m: 7, e: 3, k: {size: 96, min: 16, multiple_of: 16}, n: {size: 48, min: 16, multiple_of: 16}}
cases:
  - name: dynamic
    args: &operands
      - {shape: [$m, $k], dtype: float16, normal: [0, 1]}
      - {shape: [$e, $n, $k], dtype: int8, uniform: [-128, 128]}
      - {shape: [$e, $n], dtype: float32, uniform: [0.001, 0.003]}
      - {shape: [$e], values: [2, 2, 7], dtype: int64, lengths: {sum: $m, as: ends, min: 0}}
  - name: smoothed
    args: *operands
    kwargs: {smooth_scale: {shape: [$k], dtype: float16, uniform: [0.5, 2]}}
  - name: by-token
    args: *operands
    kwargs: {x_scale: {shape: [$m], dtype: float32, uniform: [0.02, 0.04], within: [0.0001, 1]}}
  - name: by-tensor
    args: *operands
    kwargs: {x_scale: {shape: [1], dtype: float32, uniform: [0.02, 0.04], within: [0.0001, 1]}, quant_mode: pertensor}
