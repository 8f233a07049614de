op: torch_npu._npu_reshape_and_cache
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: qwen2.5-7b, heads: 4}], dtype: [float16, bfloat16]}
    args:
      - {shape: [6, $model.heads, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [6, $model.heads, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 128, $model.heads, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 128, $model.heads, 128], dtype: $dtype, normal: [0, 1]}
      - {values: [383, 0, 127, 128, 200, 201], dtype: int32}
  - name: padding-slots
    matrix: {dtype: [float16, bfloat16, int8]}
    dims: {tokens: {size: 5, min: 1}, heads: {size: 3, min: 1}, k: 64, v: 32, blocks: 3, block: 16}
    args:
      - {shape: [$tokens, $heads, $k], dtype: $dtype, uniform: [-99, 99]}
      - {shape: [$tokens, $heads, $v], dtype: $dtype, uniform: [-99, 99]}
      - {shape: [$blocks, $block, $heads, $k], dtype: $dtype, uniform: [-99, 99]}
      - {shape: [$blocks, $block, $heads, $v], dtype: $dtype, uniform: [-99, 99]}
      - shape: [$tokens]
        dtype: int32
        values: [46, -1, 0, 16, -1]
        indices: {below: $blocks*$block, distinct: true, padding: -1}
  # This is the only kind of cache that the 310P has, and there keys and values have one head size.
  - name: nz
    requires: {soc: [Ascend910B, Ascend910_93, Ascend310P]}
    dims: &nz {tokens: 5, heads: 3, d: {size: 32, multiple_of: 32}, blocks: 3, block: {size: 16, multiple_of: 16}}
    args:
      - {shape: [$tokens, $heads, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$tokens, $heads, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$blocks, $heads*$d/16, $block, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - {shape: [$blocks, $heads*$d/16, $block, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - &slots {shape: [$tokens], dtype: int32, indices: {below: $blocks*$block, distinct: true}}
  - name: nz-int8-keys
    dims: *nz
    args:
      - {shape: [$tokens, $heads, $d], dtype: int8, uniform: [-128, 128]}
      - {shape: [$tokens, $heads, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$blocks, $heads*$d/32, $block, 32], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [$blocks, $heads*$d/16, $block, 16], dtype: bfloat16, normal: [0, 1], format: FRACTAL_NZ}
      - *slots
