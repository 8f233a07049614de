op: torch_npu.npu_gather_pa_kv_cache
requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
cases:
  - name: models
    matrix: {model: [deepseek-v3]}
    args:
      - {shape: [4, 128, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, 128, 1, 64], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 2], dtype: int32, pattern: permutation}
      - {values: [130, 31], dtype: int32}
      - {shape: [161, 1, 512], dtype: bfloat16, fill: .nan}
      - {shape: [161, 1, 64], dtype: bfloat16, fill: .nan}
  - name: awkward
    matrix:
      lengths: [{name: counts, totals: false, list: [17, 1, 16]}, {name: totals, totals: true, list: [0, 17, 18, 34]}]
      offset: [{name: none, value: null}, {name: blocks, value: {values: [16, 32, 0], dtype: int32}}]
    args:
      - {shape: [9, 16, 3, 32], dtype: float16, normal: [0, 1]}
      - {shape: [9, 16, 3, 16], dtype: float16, normal: [0, 1]}
      - {shape: [3, 3], dtype: int32, pattern: permutation}
      - {values: $lengths.list, dtype: int32}
      - {shape: [34, 3, 32], dtype: float16, fill: .nan}
      - {shape: [34, 3, 16], dtype: float16, fill: .nan}
    kwargs: {is_seq_lens_cumsum: $lengths.totals, seq_offset: $offset.value}
