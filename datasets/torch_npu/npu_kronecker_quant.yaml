op: torch_npu.npu_kronecker_quant
requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, side: 64}], dtype: [float16, bfloat16]}
    args:
      - {shape: [8, $model.side, $model.side], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.side, $model.side], dtype: $dtype, normal: [0, 0.125]}
      - {shape: [$model.side, $model.side], dtype: $dtype, normal: [0, 0.125]}
  - name: int4
    matrix: {dtype: [float16, bfloat16], clip: [1.0, 0.75]}
    dims: {m: {size: 7, min: 1, max: 256}, n: {size: 24, min: 8, max: 256, multiple_of: 8}}
    args:
      - {shape: [3, $m, $n], dtype: $dtype, normal: [0, 1]}
      - {shape: [$m, $m], dtype: $dtype, normal: [0, 0.4]}
      - {shape: [$n, $n], dtype: $dtype, normal: [0, 0.2]}
      - $clip
  - name: mxfp4
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {dtype: [float16, bfloat16]}
    dims: {m: {size: 8, min: 1, max: 256}, n: {size: 16, min: 2, max: 256, multiple_of: 2}}
    args:
      - {shape: [3, $m, $n], dtype: $dtype, normal: [0, 1]}
      - {shape: [$m, $m], dtype: $dtype, normal: [0, 0.4]}
      - {shape: [$n, $n], dtype: $dtype, normal: [0, 0.2]}
    kwargs: {dst_dtype: 296}
