op: torch_npu.npu_apply_rotary_pos_emb
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
# The named sizes are the limits of all chips but the Ascend950: heads of 64 or 128, a table row for each token, and no
# more heads than fit in a core's buffer together.
cases:
  - name: models
    matrix:
      model: [{name: llama3-8b, heads: 32, kv: 8}, {name: qwen2.5-7b, heads: 28, kv: 4}]
      dtype: [float16, bfloat16]
    dims:
      b: {size: 1, min: 1}
      s: {size: 16, min: 1}
      q: {size: $model.heads, min: 1, max: 33}
      k: {size: $model.kv, min: 1, max: 33}
      d: {size: 128, min: 128, max: 128}
    args:
      - {shape: [$b, $s, $q, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$b, $s, $k, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$b, $s, 1, $d], dtype: $dtype, uniform: [-1, 1]}
      - {shape: [$b, $s, 1, $d], dtype: $dtype, uniform: [-1, 1]}
      - BSND
  # Heads of 64, and the TND layout, came with CANN 8.5.
  - name: awkward
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
    matrix: {dtype: [float16, bfloat16, float32]}
    dims:
      b: {size: 2, min: 1}
      s: {size: 3, min: 1}
      q: {size: 5, min: 1, max: 33}
      k: {size: 1, min: 1, max: 33}
      d: {size: 64, min: 64, max: 128, multiple_of: 64}
    args:
      - {shape: [$b, $s, $q, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$b, $s, $k, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$b, $s, 1, $d], dtype: $dtype, uniform: [-1, 1]}
      - {shape: [$b, $s, 1, $d], dtype: $dtype, uniform: [-1, 1]}
      - BSND
  - name: packed
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950], cann: "8.5"}
    dims:
      q: {size: 3, min: 1, max: 33}
      k: {size: 1, min: 1, max: 33}
      d: {size: 64, min: 64, max: 128, multiple_of: 64}
    args:
      - {shape: [7, $q, $d], dtype: float16, normal: [0, 1]}
      - {shape: [7, $k, $d], dtype: float16, normal: [0, 1]}
      - {shape: [7, 1, $d], dtype: float16, uniform: [-1, 1]}
      - {shape: [7, 1, $d], dtype: float16, uniform: [-1, 1]}
      - TND
  - name: partial
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {mode: [half, interleave]}
    args:
      - {shape: [2, 3, 5, 64], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 5, 64], dtype: float16, normal: [0, 1]}
      - {shape: [1, 1, 5, 32], dtype: float16, uniform: [-1, 1]}
      - {shape: [1, 1, 5, 32], dtype: float16, uniform: [-1, 1]}
      - BNSD
      - $mode
  - name: bad-mode
    args:
      - &x {shape: [1, 1, 1, 64], dtype: float16, normal: [0, 1]}
      - *x
      - *x
      - *x
      - BSND
      - third
    raises: {type: RuntimeError, match: should be half/quarter/interleave}
  - name: older-chips
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P]}
    matrix: {dtype: [float16, float32]}
    dims:
      b: {size: 2, min: 1}
      s: {size: 3, min: 1}
      q: {size: 4, min: 1, max: 33}
      k: {size: 1, min: 1, max: 33}
      d: {size: 128, min: 128, max: 128}
    args:
      - {shape: [$b, $s, $q, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$b, $s, $k, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$b, $s, 1, $d], dtype: $dtype, uniform: [-1, 1]}
      - {shape: [$b, $s, 1, $d], dtype: $dtype, uniform: [-1, 1]}
      - BSND
