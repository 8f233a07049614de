op: torch_npu.npu_convert_weight_to_int4pack
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: matrix
    args:
      - {shape: [3, 16], dtype: int32, uniform: [-8, 8]}
  - name: experts
    requires: {soc: [Ascend950], cann: "9.0"}
    args:
      - {shape: [2, 16, 64], dtype: int32, uniform: [-8, 8]}
  # A float32 holds a float4 value exactly. torch_npu cuts any other to one fraction bit, or else to 0.
  - name: float4
    requires: {soc: [Ascend950], cann: "9.0"}
    args:
      - {shape: [2, 16, 64], dtype: float32, uniform: [-7, 7]}
