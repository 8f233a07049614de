op: torch_npu.npu_fusion_attention
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, heads: 32, kv: 8}, {name: qwen2.5-7b, heads: 28, kv: 4}]}
    args:
      - {shape: [1, 48, $model.heads, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1, 48, $model.kv, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1, 48, $model.kv, 128], dtype: bfloat16, normal: [0, 1]}
      - $model.heads
      - BSND
    kwargs: {atten_mask: &triangle {shape: [2048, 2048], dtype: bool, pattern: causal}, sparse_mode: 2, scale: 0.0884}
    grad: true
  - name: models-latent
    matrix: {model: [deepseek-v3]}
    args:
      - {shape: [1, 4, 64, 192], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1, 4, 64, 192], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1, 4, 64, 128], dtype: bfloat16, normal: [0, 1]}
      - 4
      - BNSD
    kwargs: {atten_mask: *triangle, sparse_mode: 3, scale: 0.0722}
    grad: true
  - name: several-tiles
    args:
      - {shape: [1, 1, 130, 64], dtype: float16, normal: [0, 1]}
      - {shape: [1, 1, 1100, 64], dtype: float16, normal: [0, 1]}
      - {shape: [1, 1, 1100, 64], dtype: float16, normal: [0, 1]}
      - 1
      - BNSD
    kwargs: {atten_mask: *triangle, sparse_mode: 3, scale: 0.4}
    grad: true
  - name: layouts
    matrix:
      dtype: [float16, bfloat16, float32]
      layout:
        - {name: BSH, query: [2, 5, 64], key: [2, 19, 32]}
        - {name: SBH, query: [5, 2, 64], key: [19, 2, 32]}
        - {name: BSND, query: [2, 5, 4, 16], key: [2, 19, 2, 16]}
        - {name: BNSD, query: [2, 4, 5, 16], key: [2, 2, 19, 16]}
    args:
      - {shape: $layout.query, dtype: $dtype, normal: [0, 1]}
      - {shape: $layout.key, dtype: $dtype, normal: [0, 1]}
      - {shape: $layout.key, dtype: $dtype, normal: [0, 1]}
      - 4
      - $layout.name
    kwargs: {scale: 0.25}
    grad: true
  - name: triangle
    matrix: {sparse_mode: [2, 3, 4]}
    args: &small
      - {shape: [2, 3, 17, 24], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 33, 24], dtype: float16, normal: [0, 1]}
      - {shape: [2, 1, 33, 24], dtype: float16, normal: [0, 1]}
      - 3
      - BNSD
    kwargs: {atten_mask: *triangle, sparse_mode: $sparse_mode, pre_tockens: 5, next_tockens: 2, scale: 0.2}
    grad: true
  - name: mask-and-bias
    matrix: {mask: [[17, 33], [2, 1, 17, 33]], pse: [[1, 3, 17, 33], [2, 3, 1, 33]]}
    args: *small
    kwargs:
      atten_mask: {shape: $mask, dtype: bool, uniform: [0, 1]}
      pse: {shape: $pse, dtype: float16, normal: [0, 4], grad: false}
      sparse_mode: 1
      scale: 0.2
    grad: true
  - name: packed
    matrix: {statistics: [{name: by-head, layout: ""}, {name: by-token, layout: TND}]}
    args:
      - {shape: [23, 4, 16], dtype: bfloat16, normal: [0, 1]}
      - {shape: [30, 2, 16], dtype: bfloat16, normal: [0, 1]}
      - {shape: [30, 2, 16], dtype: bfloat16, normal: [0, 1]}
      - 4
      - TND
    kwargs:
      atten_mask: *triangle
      sparse_mode: 3
      actual_seq_qlen: [1, 18, 23]
      actual_seq_kvlen: [4, 21, 30]
      softmax_layout: $statistics.layout
      scale: 0.25
    grad: true
