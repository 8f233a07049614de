op: torch.ops._C_ascend.npu_copy_and_expand_eagle_inputs
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: requests
    matrix: {mode: [{name: kept, shift: false, total: 18}, {name: shifted, shift: true, total: 15}]}
    args:
      - {shape: [9], dtype: int32, uniform: [10, 50000]}
      - {values: [7, 8, 9, 10, 30, 2, 3, 4, 5], dtype: int32}
      - {shape: [3], dtype: int32, uniform: [10, 50000]}
      - {values: [0, 4, 5, 9], dtype: int32}
      - {values: [1, 4, 8], dtype: int32}
      - -1
      - 5
      - 3
      - $mode.shift
      - $mode.total
