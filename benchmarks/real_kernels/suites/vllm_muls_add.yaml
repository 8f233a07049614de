op: vllm.muls_add
reference: formulas.py:scaled_add
kernel: vllm_ascend.ops.triton.muls_add:muls_add_triton
dims: {rows: {size: 6, max: 300}, d: {size: 40, min: 1}}
edges: {skip: [dtypes]}  # It says nothing of mixed dtypes, so there is no telling which the result should have.
cases:
  - name: basic
    args:
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - {shape: [$rows, $d], dtype: bfloat16, normal: [0, 1]}
      - 2.5
