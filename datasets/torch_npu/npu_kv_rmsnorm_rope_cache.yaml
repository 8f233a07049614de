op: torch_npu.npu_kv_rmsnorm_rope_cache
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [deepseek-v3], cache: [PA, PA_NZ]}
    args:
      - {shape: [4, 1, 1, 576], dtype: bfloat16, normal: [0, 1]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [4, 1, 1, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [4, 1, 1, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {values: [511, 0, 128, 300], dtype: int64}
      - {shape: [4, 128, 1, 64], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, 128, 1, 512], dtype: bfloat16, normal: [0, 1]}
    kwargs: {cache_mode: $cache, epsilon: 1e-6}
  - name: paged
    matrix:
      cache:
        - {name: PA_BNSD, index: [17, 3, -1, 31, 0, 16]}
        - {name: PA_NZ, index: [17, 3, 9, 31, 0, 16]}
        - {name: PA_BLK_BNSD, index: [16, 0]}
        - {name: PA_BLK_NZ, index: [16, 0]}
      stored:
        - {name: float16, dtype: float16, k: null, ckv: null}
        - name: int8
          dtype: int8
          k: {shape: [64], dtype: float32, uniform: [20, 50]}
          ckv: {shape: [512], dtype: float32, uniform: [20, 50]}
    args:
      - {shape: [2, 1, 3, 576], dtype: float16, normal: [0, 1]}
      - {shape: [512], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 3, 64], dtype: float16, uniform: [-1, 1]}
      - {shape: [2, 1, 3, 64], dtype: float16, uniform: [-1, 1]}
      - {values: $cache.index, dtype: int64}
      - {shape: [2, 16, 1, 64], dtype: $stored.dtype, uniform: [-9, 9]}
      - {shape: [2, 16, 1, 512], dtype: $stored.dtype, uniform: [-9, 9]}
    kwargs: {cache_mode: $cache.name, is_output_kv: true, k_rope_scale: $stored.k, c_kv_scale: $stored.ckv}
  - name: unpaged
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    args:
      - {shape: [2, 1, 3, 576], dtype: float16, normal: [0, 0.03]}
      - {shape: [512], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 3, 64], dtype: float16, uniform: [-1, 1]}
      - {shape: [2, 1, 3, 64], dtype: float16, uniform: [-1, 1]}
      - {values: [[4, 0, 2], [1, 2, 3]], dtype: int64}
      - {shape: [2, 1, 5, 64], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 5, 512], dtype: float16, normal: [0, 1]}
    kwargs: {epsilon: 0.001}
  # torch_npu had the argument v at CANN 8.5, but the kernel has taken it only since 9.0.
  - name: separate-values
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
    args:
      - {shape: [2, 1, 3, 192], dtype: float16, normal: [0, 1]}
      - {shape: [192], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 3, 64], dtype: float16, uniform: [-1, 1]}
      - {shape: [2, 1, 3, 64], dtype: float16, uniform: [-1, 1]}
      - {values: [17, 3, 9, 31, 0, 16], dtype: int64}
      - {shape: [2, 16, 1, 192], dtype: float16, normal: [0, 1]}
      - {shape: [2, 16, 1, 128], dtype: float16, normal: [0, 1]}
    kwargs:
      v: {shape: [2, 1, 3, 128], dtype: float16, normal: [0, 1]}
      cache_mode: PA
      is_output_kv: true
