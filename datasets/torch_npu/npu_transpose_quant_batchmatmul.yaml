op: torch_npu.npu_transpose_quant_batchmatmul
requires: {soc: [Ascend950], cann: "9.0"}
cases:
  - name: by-token
    matrix: {dtype: [torch.float16, torch.bfloat16]}
    args:
      - {shape: [5, 2, 512], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: [2, 512, 128], dtype: float8_e5m2, normal: [0, 1]}
      - $dtype
    kwargs:
      x1_scale: {shape: [5], dtype: float32, uniform: [0.5, 2]}
      x2_scale: {shape: [128], dtype: float32, uniform: [0.01, 0.03]}
      perm_x1: [1, 0, 2]
      perm_x2: [0, 1, 2]
      perm_y: [1, 0, 2]
  - name: mxfp8
    requires: {soc: [Ascend950], cann: "9.1", torch: "2.7"}
    matrix:
      order:
        - {name: plain, perm: [0, 1, 2], weight: [3, 128, 48], scale: [3, 2, 48, 2]}
        - {name: transposed, perm: [0, 2, 1], weight: [3, 48, 128], scale: [3, 48, 2, 2]}
    args:
      - {shape: [5, 3, 128], dtype: float8_e4m3fn, normal: [0, 1]}
      - {shape: $order.weight, dtype: float8_e4m3fn, normal: [0, 1]}
      - torch.bfloat16
    kwargs:
      x1_scale: {shape: [5, 3, 2, 2], dtype: float8_e8m0fnu, uniform: [0.2, 4]}
      x2_scale: {shape: $order.scale, dtype: float8_e8m0fnu, uniform: [0.2, 4]}
      group_sizes: [0, 0, 32]
      perm_x2: $order.perm
