op: torch_npu.npu_clipped_swiglu
requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
cases:
  - name: models
    matrix: {model: [{name: gpt-oss, width: 5760}], dtype: [float16, bfloat16]}
    args: [{shape: [16, $model.width], dtype: $dtype, normal: [0, 5]}]
  - name: awkward
    matrix: {dtype: [float16, float32], interleaved: [false, true], dim: [1, -1]}
    args: [{shape: [3, 4, 34], dtype: $dtype, uniform: [-4, 4]}]
    kwargs: {interleaved: $interleaved, dim: $dim, alpha: 0.7, limit: 2.0, bias: 1.5}
  - name: groups-leave-rows-over
    args: [{shape: [9, 64], dtype: bfloat16, uniform: [-9, 9]}]
    kwargs: {group_index: {values: [2, 0, 5], dtype: int64}}
  - name: ascend950
    requires: {soc: [Ascend950], cann: "9.1"}
    matrix: {dtype: [float16, bfloat16, float32], interleaved: [false, true]}
    args:
      - {shape: [5, 68], dtype: $dtype, uniform: [-9, 9]}
    kwargs: {interleaved: $interleaved}
