op: torch_npu.npu_mrope
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix:
      model: [{name: qwen2-vl-7b, query: 3584, key: 512}]
      dtype: [float16, bfloat16]
    args: &model
      - {shape: [3, 16], dtype: int64, uniform: [0, 512]}
      - {shape: [16, $model.query], dtype: $dtype, normal: [0, 1]}
      - {shape: [16, $model.key], dtype: $dtype, normal: [0, 1]}
      - {shape: [512, 128], dtype: $dtype, uniform: [-1, 1]}
      - 128
    kwargs: {mrope_section: [16, 24, 24]}
  # cache_mode, and sections other than [16, 24, 24], came with CANN 9.0.
  - name: models-interleaved
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
    matrix: {model: [{name: qwen3-vl-8b, query: 4096, key: 1024}], dtype: [float16, bfloat16]}
    args: *model
    kwargs: {mrope_section: [24, 20, 20], cache_mode: interleave}
  - name: one-position
    matrix: {dtype: [float16, bfloat16, float32], mode: [half, interleave], rotary: [32, 64]}
    args:
      - {shape: [5], dtype: int64, uniform: [0, 11]}
      - {shape: [5, 192], dtype: $dtype, normal: [0, 1]}
      - {shape: [5, 64], dtype: $dtype, normal: [0, 1]}
      - {shape: [11, $rotary], dtype: $dtype, uniform: [-1, 1]}
      - 64
    kwargs: {rotary_mode: $mode}
  - name: sections
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
    matrix:
      sections:
        - {name: runs, count: 3, sizes: [16, 24, 24], cache: default}
        - {name: interleaved, count: 3, sizes: [24, 20, 20], cache: interleave}
        - {name: four, count: 4, sizes: [16, 16, 16, 16], cache: default}
    args:
      - {shape: [$sections.count, 5], dtype: int64, uniform: [0, 11]}
      - {shape: [5, 384], dtype: float16, normal: [0, 1]}
      - {shape: [5, 128], dtype: float16, normal: [0, 1]}
      - {shape: [11, 128], dtype: float16, uniform: [-1, 1]}
      - 128
    kwargs: {mrope_section: $sections.sizes, cache_mode: $sections.cache}
  # Before CANN 9.0, torch_npu takes any unknown mode for interleave.
  - name: bad-mode
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
    args: [{values: [0], dtype: int64}, &x {shape: [1, 64], dtype: float16, normal: [0, 1]}, *x, *x, 64]
    kwargs: {rotary_mode: third}
    raises: {type: RuntimeError, match: only support half or interleave}
