op: torch_npu._npu_paged_attention_mla
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [deepseek-v3], dtype: [float16, bfloat16]}
    args:
      - {shape: [2, 16, 576], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 128, 1, 576], dtype: $dtype, normal: [0, 1]}
      - 1
      - 16
      - 0.0722
      - {shape: [2, 2], dtype: int32, pattern: permutation}
      - {values: [256, 129], dtype: int32, host: true}
      - 512
      - {shape: [2, 16, 512], dtype: $dtype, fill: .nan}
  - name: awkward
    dims:
      b: 2
      pages: 2
      block: {size: 16, multiple_of: 16, max: 128}
      k: {size: 576, multiple_of: 16}
      v: {size: 512, multiple_of: 16}
    args:
      - {shape: [$b, 3, $k], dtype: float16, normal: [0, 1]}
      - {shape: [$b*$pages, $block, 1, $k], dtype: float16, normal: [0, 1]}
      - 1
      - 3
      - 0.04
      - {shape: [$b, $pages], dtype: int32, indices: {below: $b*$pages, distinct: true}}
      - {shape: [$b], values: [17, 1], dtype: int32, host: true, lengths: {max: $pages*$block}}
      - $v
      - {shape: [$b, 3, $v], dtype: float16, fill: .nan}
