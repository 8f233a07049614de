op: torch_npu.npu_convert_weight_to_int4pack
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: matrix
    args:
      - {shape: [16, 64], dtype: int32, uniform: [-8, 8]}
