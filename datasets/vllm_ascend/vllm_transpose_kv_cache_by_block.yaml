op: torch.ops._C_ascend.transpose_kv_cache_by_block
requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
cases:
  - name: ranks
    matrix: {ranks: [2, 4]}
    # The kernel holds a part of a block in its buffer, and these limits keep a derived block small enough.
    dims: {tokens: {size: 16, max: 128}, heads: {size: 4, max: 8}, d: {size: 32, max: 256, multiple_of: 16}}
    args:
      - [{shape: [3, $tokens, $heads, $d], dtype: float16, normal: [0, 1]}]
      - [{shape: [3, $tokens, $heads, $d], dtype: float16, normal: [0, 1]}]
      - {values: [2, 0], dtype: int64}
      - $tokens
      - $heads
      - $d
      - $ranks
      - 1
