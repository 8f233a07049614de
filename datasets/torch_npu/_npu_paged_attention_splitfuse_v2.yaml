op: torch_npu._npu_paged_attention_splitfuse_v2
requires: {soc: [Ascend310P], cann: "9.1"}
cases:
  - name: awkward
    dims: {d: {size: 32, multiple_of: 16}}
    args:
      - {shape: [23, 6, $d], dtype: float16, normal: [0, 1]}
      - {shape: [9, $d/8, 16, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - {shape: [9, $d/8, 16, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - {shape: [3, 3], dtype: int32, pattern: permutation}
      - {values: [33, 17, 21], dtype: int32}
      - {shape: [2048, 2048], dtype: float16, pattern: causal-bias}
      - {values: [1, 17, 5], dtype: int32, host: true}
      - 2
      - 6
      - 0.18
    kwargs: {out: {shape: [23, 6, $d], dtype: float16, fill: .nan}}
