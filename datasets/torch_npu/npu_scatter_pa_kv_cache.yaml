op: torch_npu.npu_scatter_pa_kv_cache
# cache_mode came with CANN 9.0. Before it, every cache was PA_NZ.
requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "9.0"}
cases:
  - name: models
    matrix:
      model: [qwen2.5-7b]
      cache: [{name: Norm, shape: [3, 128, 4, 128]}, {name: PA_NZ, shape: [3, 32, 128, 16]}]
    args:
      - {shape: [6, 4, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [6, 4, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: $cache.shape, dtype: bfloat16, normal: [0, 1]}
      - {shape: $cache.shape, dtype: bfloat16, normal: [0, 1]}
      - {values: [383, 0, 127, 128, 200, 201], dtype: int32}
    kwargs: {cache_mode: $cache.name}
  - name: awkward
    matrix:
      cache:
        - {name: norm, mode: Norm, dtype: float16, shape: [3, 16, 3, 32]}
        - {name: nz, mode: PA_NZ, dtype: float16, shape: [3, 6, 16, 16]}
        - {name: nz-int8, mode: PA_NZ, dtype: int8, shape: [3, 3, 16, 32]}
      slots: [int32, int64]
    args:
      - {shape: [5, 3, 32], dtype: $cache.dtype, uniform: [-99, 99]}
      - {shape: [5, 3, 32], dtype: $cache.dtype, uniform: [-99, 99]}
      - {shape: $cache.shape, dtype: $cache.dtype, uniform: [-99, 99]}
      - {shape: $cache.shape, dtype: $cache.dtype, uniform: [-99, 99]}
      - {values: [47, 15, 0, 16, 33], dtype: $slots}
    kwargs: {cache_mode: $cache.mode}
  - name: nz-format
    requires: {soc: [Ascend910B, Ascend910_93]}
    args:
      - {shape: [5, 3, 32], dtype: float16, normal: [0, 1]}
      - {shape: [5, 3, 32], dtype: float16, normal: [0, 1]}
      - {shape: [3, 6, 16, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - {shape: [3, 6, 16, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - {values: [47, 15, 0, 16, 33], dtype: int32}
