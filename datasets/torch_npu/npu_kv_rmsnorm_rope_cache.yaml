op: torch_npu.npu_kv_rmsnorm_rope_cache
requires: {soc: [Ascend910B, Ascend910_93]}
# The A2 and A3 take only these sizes of the two parts of a key. A block is a multiple of 32 bytes of slots.
cases:
  - name: models
    matrix: {model: [deepseek-v3], cache: [PA, PA_NZ]}
    dims:
      c: {size: 512, min: 512, max: 512}
      r: {size: 64, min: 64, max: 64}
      block: {size: 128, min: 32, multiple_of: 32}
    args:
      - {shape: [4, 1, 1, $c+$r], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$c], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [4, 1, 1, $r], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [4, 1, 1, $r], dtype: bfloat16, uniform: [-1, 1]}
      - {values: [511, 0, 128, 300], dtype: int64}
      - {shape: [4, $block, 1, $r], dtype: bfloat16, normal: [0, 1]}
      - {shape: [4, $block, 1, $c], dtype: bfloat16, normal: [0, 1]}
    kwargs: {cache_mode: $cache, epsilon: 1e-6}
  - name: paged
    matrix:
      cache:
        - {name: PA_BNSD, index: [33, 3, -1, 63, 0, 32]}
        - {name: PA_NZ, index: [33, 3, 9, 63, 0, 32]}
        - {name: PA_BLK_BNSD, index: [32, 0]}
        - {name: PA_BLK_NZ, index: [32, 0]}
      stored:
        - {name: float16, dtype: float16, k: null, ckv: null}
        - name: int8
          dtype: int8
          k: {shape: [$r], dtype: float32, uniform: [20, 50]}
          ckv: {shape: [$c], dtype: float32, uniform: [20, 50]}
    dims:
      c: {size: 512, min: 512, max: 512}
      r: {size: 64, min: 64, max: 64}
      block: {size: 32, min: 32, multiple_of: 32}
    args:
      - {shape: [2, 1, 3, $c+$r], dtype: float16, normal: [0, 1]}
      - {shape: [$c], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 3, $r], dtype: float16, uniform: [-1, 1]}
      - {shape: [2, 1, 3, $r], dtype: float16, uniform: [-1, 1]}
      - {values: $cache.index, dtype: int64}
      - {shape: [2, $block, 1, $r], dtype: $stored.dtype, uniform: [-9, 9]}
      - {shape: [2, $block, 1, $c], dtype: $stored.dtype, uniform: [-9, 9]}
    kwargs: {cache_mode: $cache.name, is_output_kv: true, k_rope_scale: $stored.k, c_kv_scale: $stored.ckv}
  - name: unpaged
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    dims: {c: {size: 512, min: 512, max: 512}, r: {size: 64, min: 64, max: 64}}
    args:
      - {shape: [2, 1, 3, $c+$r], dtype: float16, normal: [0, 0.03]}
      - {shape: [$c], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 3, $r], dtype: float16, uniform: [-1, 1]}
      - {shape: [2, 1, 3, $r], dtype: float16, uniform: [-1, 1]}
      - {values: [[4, 0, 2], [1, 2, 3]], dtype: int64}
      - {shape: [2, 1, 5, $r], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 5, $c], dtype: float16, normal: [0, 1]}
    kwargs: {epsilon: 0.001}
  # torch_npu had the argument v at CANN 8.5, but the kernel has taken it only since 9.0.
  - name: separate-values
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.0"}
    dims: {block: {size: 16, min: 16, multiple_of: 16}}
    args:
      - {shape: [2, 1, 3, 192], dtype: float16, normal: [0, 1]}
      - {shape: [192], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 3, 64], dtype: float16, uniform: [-1, 1]}
      - {shape: [2, 1, 3, 64], dtype: float16, uniform: [-1, 1]}
      - {values: [17, 3, 9, 31, 0, 16], dtype: int64}
      - {shape: [2, $block, 1, 192], dtype: float16, normal: [0, 1]}
      - {shape: [2, $block, 1, 128], dtype: float16, normal: [0, 1]}
    kwargs:
      v: {shape: [2, 1, 3, 128], dtype: float16, normal: [0, 1]}
      cache_mode: PA
      is_output_kv: true
  # vllm-ascend's quantised cache on the Ascend950: a float8 latent with one scale, beside a 16-bit rotary part.
  - name: float8
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {stored: [float8_e4m3fn, float8_e5m2], scale: [[1], [1, 96]]}
    dims: {block: {size: 32, min: 32, multiple_of: 32}}
    args:
      - {shape: [2, 1, 3, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [96], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 1, 3, 32], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 1, 3, 32], dtype: bfloat16, uniform: [-1, 1]}
      - {values: [33, 3, -1, 63, 0, 32], dtype: int64}
      - {shape: [2, $block, 1, 32], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, $block, 1, 96], dtype: $stored, normal: [0, 1]}
    kwargs: {cache_mode: PA, is_output_kv: true, c_kv_scale: {shape: $scale, dtype: float32, uniform: [100, 200]}}
