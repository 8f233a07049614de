op: sgl.store_prefixes
reference: formulas.py:store_prefixes
kernel: sgl_kernel_npu.mem_cache.kv_cache_store:store_kv_cache_prefix_valid_npu_triton
dims:
  batch: {size: 3, max: 70}
  width: {size: 4, min: 1, max: 40}
  slots: {size: 20, min: 1, max: 3000}
  heads: {size: 2, min: 1, max: 40}
  d: {size: 16, min: 1, max: 1100}
  dv: {size: 8, min: 1, max: 300}
edges: true
cases:
  - name: basic
    args:
      - {shape: [$slots, $heads, $d], dtype: bfloat16, normal: [0, 1], contiguous: true}
      - {shape: [$slots, $heads, $dv], dtype: bfloat16, normal: [0, 1], contiguous: true}
      - {shape: [$batch*$width, $heads, $d], dtype: bfloat16, normal: [0, 1], contiguous: true}
      - {shape: [$batch*$width, $heads, $dv], dtype: bfloat16, normal: [0, 1], contiguous: true}
      - {shape: [$batch, $width], indices: {below: $slots, distinct: true}}
      - {shape: [$batch], dtype: int32, lengths: {min: 0, max: $width}}
