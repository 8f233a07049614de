op: torch_npu.npu_mla_prolog_v3
requires: {soc: [Ascend910B, Ascend910_93], cann: "8.5"}
cases:
  - name: plain
    args:
      - {shape: [3, 1024], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1024, 1536], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [1536, 384], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [2, 128, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [1024, 576], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [1536], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 16, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      cache_index: {values: [17, 2, 31], dtype: int64}
      query_norm_flag: true
      qc_qr_scale: 1.5
      kc_scale: 0.75
  - name: nz-with-padding
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
    args:
      - {shape: [3, 1024], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1024, 1536], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [1536, 384], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [2, 128, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [1024, 576], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [1536], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 16, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      cache_index: {values: [17, -1, 31], dtype: int64}
      cache_mode: PA_NZ
  - name: unpaged
    args:
      - {shape: [2, 2, 1024], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1024, 1536], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [1536, 384], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [2, 128, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [1024, 576], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [1536], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [2, 2, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 2, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 2, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 2, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      cache_mode: BSND
  - name: int8-query
    args:
      - {shape: [3, 1024], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1024, 1536], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [1536, 384], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [2, 128, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [1024, 576], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [1536], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [3, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [3, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      dequant_scale_w_uq_qr: {shape: [1, 384], dtype: float32, uniform: [0.0002, 0.0006]}
      smooth_scales_cq: {shape: [1, 1536], dtype: float32, uniform: [0.5, 2]}
      cache_mode: TND
      weight_quant_mode: 1
      query_norm_flag: true
  - name: int8-caches-by-channel
    args:
      - {shape: [3, 1024], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1024, 1536], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [1536, 384], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [2, 128, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [1024, 576], dtype: bfloat16, normal: [0, 0.03], format: FRACTAL_NZ}
      - {shape: [1536], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 16, 1, 512], dtype: int8, uniform: [-128, 128]}
      - {shape: [2, 16, 1, 64], dtype: int8, uniform: [-128, 128]}
    kwargs:
      cache_index: {values: [17, 2, 31], dtype: int64}
      dequant_scale_w_uq_qr: {shape: [1, 384], dtype: float32, uniform: [0.0002, 0.0006]}
      quant_scale_ckv: {shape: [1, 512], dtype: float32, uniform: [30, 50]}
      quant_scale_ckr: {shape: [1, 64], dtype: float32, uniform: [30, 50]}
      weight_quant_mode: 1
      kv_cache_quant_mode: 2
  - name: int8-cache-by-tensor
    args:
      - {shape: [2, 1, 1024], dtype: int8, uniform: [-128, 128]}
      - {shape: [1024, 1536], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [1536, 384], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [2, 128, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [1024, 576], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [1536], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [2, 1, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 1, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 16, 1, 512], dtype: int8, uniform: [-128, 128]}
      - {shape: [2, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      cache_index: {values: [[17], [2]], dtype: int64}
      dequant_scale_x: {shape: [2, 1], dtype: float32, uniform: [0.01, 0.02]}
      dequant_scale_w_dq: {shape: [1, 1536], dtype: float32, uniform: [0.0002, 0.0006]}
      dequant_scale_w_dkv_kr: {shape: [1, 576], dtype: float32, uniform: [0.0002, 0.0006]}
      dequant_scale_w_uq_qr: {shape: [1, 384], dtype: float32, uniform: [0.0002, 0.0006]}
      quant_scale_ckv: {shape: [1], dtype: float32, uniform: [30, 50]}
      weight_quant_mode: 2
      kv_cache_quant_mode: 1
      query_quant_mode: 1
  - name: int8-cache-by-tile
    args:
      - {shape: [3, 1024], dtype: int8, uniform: [-128, 128]}
      - {shape: [1024, 1536], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [1536, 384], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [2, 128, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [1024, 576], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [1536], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 16, 1, 656], dtype: int8, uniform: [-128, 128]}
      - {shape: [0], dtype: bfloat16}
    kwargs:
      cache_index: {values: [17, 2, 31], dtype: int64}
      dequant_scale_x: {shape: [3, 1], dtype: float32, uniform: [0.01, 0.02]}
      dequant_scale_w_dq: {shape: [1, 1536], dtype: float32, uniform: [0.0002, 0.0006]}
      dequant_scale_w_dkv_kr: {shape: [1, 576], dtype: float32, uniform: [0.0002, 0.0006]}
      dequant_scale_w_uq_qr: {shape: [1, 384], dtype: float32, uniform: [0.0002, 0.0006]}
      k_nope_clip_alpha: {values: [0.9]}
      ckvkr_repo_mode: 1
      quant_scale_repo_mode: 1
      weight_quant_mode: 2
      kv_cache_quant_mode: 3
  - name: mxfp8
    requires: {soc: [Ascend950], cann: "9.1"}
    args:
      - {shape: [3, 1024], dtype: float8_e4m3fn, normal: [0, 16]}
      - {shape: [1024, 1536], dtype: float8_e4m3fn, normal: [0, 16], format: FRACTAL_NZ}
      - {shape: [1536, 384], dtype: float8_e4m3fn, normal: [0, 16], format: FRACTAL_NZ}
      - {shape: [2, 128, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [1024, 576], dtype: float8_e4m3fn, normal: [0, 16], format: FRACTAL_NZ}
      - {shape: [1536], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 16, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      cache_index: {values: [17, 2, 31], dtype: int64}
      dequant_scale_x: {shape: [3, 32], dtype: float8_e8m0fnu, uniform: [0.015, 0.06]}
      dequant_scale_w_dq: {shape: [1536, 32], dtype: float8_e8m0fnu, uniform: [0.015, 0.06]}
      dequant_scale_w_uq_qr: {shape: [384, 48], dtype: float8_e8m0fnu, uniform: [0.015, 0.06]}
      dequant_scale_w_dkv_kr: {shape: [576, 32], dtype: float8_e8m0fnu, uniform: [0.015, 0.06]}
      weight_quant_mode: 3
      query_norm_flag: true
  - name: mxfp8-cache-by-tensor
    requires: {soc: [Ascend950], cann: "9.1"}
    args:
      - {shape: [2, 1, 1024], dtype: float8_e4m3fn, normal: [0, 16]}
      - {shape: [1024, 1536], dtype: float8_e4m3fn, normal: [0, 16], format: FRACTAL_NZ}
      - {shape: [1536, 384], dtype: float8_e4m3fn, normal: [0, 16], format: FRACTAL_NZ}
      - {shape: [2, 128, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [1024, 576], dtype: float8_e4m3fn, normal: [0, 16], format: FRACTAL_NZ}
      - {shape: [1536], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [2, 1, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 1, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 16, 1, 512], dtype: float8_e4m3fn, normal: [0, 16]}
      - {shape: [2, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      cache_index: {values: [[17], [2]], dtype: int64}
      dequant_scale_x: {shape: [2, 32], dtype: float8_e8m0fnu, uniform: [0.015, 0.06]}
      dequant_scale_w_dq: {shape: [1536, 32], dtype: float8_e8m0fnu, uniform: [0.015, 0.06]}
      dequant_scale_w_uq_qr: {shape: [384, 48], dtype: float8_e8m0fnu, uniform: [0.015, 0.06]}
      dequant_scale_w_dkv_kr: {shape: [576, 32], dtype: float8_e8m0fnu, uniform: [0.015, 0.06]}
      quant_scale_ckv: {shape: [1], dtype: float32, uniform: [30, 50]}
      weight_quant_mode: 3
      kv_cache_quant_mode: 1
      query_quant_mode: 1
  - name: models-glm-5
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
    args:
      - {shape: [3, 6144], dtype: int8, uniform: [-128, 128]}
      - {shape: [6144, 2048], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [2048, 1024], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [4, 192, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [6144, 576], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [2048], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [3, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 16, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      cache_index: {values: [17, 2, 31], dtype: int64}
      dequant_scale_x: {shape: [3, 1], dtype: float32, uniform: [0.01, 0.02]}
      dequant_scale_w_dq: {shape: [1, 2048], dtype: float32, uniform: [0.0002, 0.0006]}
      dequant_scale_w_dkv_kr: {shape: [1, 576], dtype: float32, uniform: [0.0002, 0.0006]}
      dequant_scale_w_uq_qr: {shape: [1, 1024], dtype: float32, uniform: [0.0002, 0.0006]}
      weight_quant_mode: 2
      query_norm_flag: true
