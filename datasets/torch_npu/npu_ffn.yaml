op: torch_npu.npu_ffn
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: qwen3-30b-expert, hidden: 2048, both: 768, inner: 384}]}
    args:
      - {shape: [4, $model.hidden], dtype: float16, normal: [0, 1]}
      - {shape: [$model.hidden, $model.both], dtype: float16, normal: [0, 0.02]}
      - {shape: [$model.inner, $model.hidden], dtype: float16, normal: [0, 0.05]}
      - swiglu
    kwargs: {inner_precise: 1}
  - name: gated
    matrix: {activation: [swiglu, reglu]}
    dims: {hidden: 32, inner: 48}
    args:
      - {shape: [2, 3, $hidden], dtype: float16, normal: [0, 1]}
      - {shape: [$hidden, $inner*2], dtype: float16, uniform: [-0.3, 0.3]}
      - {shape: [$inner, $hidden], dtype: float16, uniform: [-0.3, 0.3]}
      - $activation
    kwargs: {inner_precise: 1}
  - name: experts
    matrix:
      activation: [relu, silu, gelu, fastgelu]
      types: [{name: float16, bias: float16}, {name: bfloat16, bias: float32}]
    dims: {hidden: 32, inner: 48}
    args:
      - {shape: [7, $hidden], dtype: $types.name, normal: [0, 1]}
      - {shape: [3, $hidden, $inner], dtype: $types.name, uniform: [-0.3, 0.3]}
      - {shape: [3, $inner, $hidden], dtype: $types.name, uniform: [-0.3, 0.3]}
      - $activation
    kwargs:
      expert_tokens: [2, 0, 5]
      bias1: {shape: [3, $inner], dtype: $types.bias, normal: [0, 1]}
      bias2: {shape: [3, $hidden], dtype: $types.bias, normal: [0, 1]}
      inner_precise: 0
  - name: experts-by-running-total
    dims: {hidden: 32, inner: 48}
    args:
      - {shape: [7, $hidden], dtype: float16, normal: [0, 1]}
      - {shape: [3, $hidden, $inner], dtype: float16, uniform: [-0.3, 0.3]}
      - {shape: [3, $inner, $hidden], dtype: float16, uniform: [-0.3, 0.3]}
      - relu
    kwargs: {expert_tokens_index: [2, 3, 7], inner_precise: 0}
