# CANN 8.3 takes only the hidden size of DeepSeek-V3.
op: torch_npu.npu_mla_prolog_v2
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
      - {values: [17, 2, 31], dtype: int64}
      - {shape: [2, 16, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      rmsnorm_epsilon_cq: 0.1
      rmsnorm_epsilon_ckv: 0.2
  - name: int8-query-and-caches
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
      - {values: [17, 2, 31], dtype: int64}
      - {shape: [2, 16, 1, 512], dtype: int8, uniform: [-128, 128]}
      - {shape: [2, 16, 1, 64], dtype: int8, uniform: [-128, 128]}
    kwargs:
      dequant_scale_w_uq_qr: {shape: [1, 384], dtype: float32, uniform: [0.0002, 0.0006]}
      smooth_scales_cq: {shape: [1, 1536], dtype: float32, uniform: [0.5, 2]}
      quant_scale_ckv: {shape: [1, 512], dtype: float32, uniform: [30, 50]}
      quant_scale_ckr: {shape: [1, 64], dtype: float32, uniform: [30, 50]}
      cache_mode: PA_NZ
  - name: int8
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
      - {values: [[17], [2]], dtype: int64}
      - {shape: [2, 16, 1, 512], dtype: int8, uniform: [-128, 128]}
      - {shape: [2, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      dequant_scale_x: {shape: [2, 1], dtype: float32, uniform: [0.01, 0.02]}
      dequant_scale_w_dq: {shape: [1, 1536], dtype: float32, uniform: [0.0002, 0.0006]}
      dequant_scale_w_dkv_kr: {shape: [1, 576], dtype: float32, uniform: [0.0002, 0.0006]}
      dequant_scale_w_uq_qr: {shape: [1, 384], dtype: float32, uniform: [0.0002, 0.0006]}
      quant_scale_ckv: {shape: [1, 512], dtype: float32, uniform: [30, 50]}
      cache_mode: PA_NZ
  - name: models-deepseek-v3
    requires: {soc: [Ascend910B, Ascend910_93]}
    args:
      - {shape: [2, 1, 7168], dtype: int8, uniform: [-128, 128]}
      - {shape: [7168, 1536], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [1536, 1536], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [8, 128, 512], dtype: bfloat16, normal: [0, 0.1]}
      - {shape: [7168, 576], dtype: int8, uniform: [-128, 128], format: FRACTAL_NZ}
      - {shape: [1536], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [512], dtype: bfloat16, uniform: [0.5, 1.5]}
      - {shape: [2, 1, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {shape: [2, 1, 64], dtype: bfloat16, uniform: [-1, 1]}
      - {values: [[17], [2]], dtype: int64}
      - {shape: [2, 16, 1, 512], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 16, 1, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      dequant_scale_x: {shape: [2, 1], dtype: float32, uniform: [0.01, 0.02]}
      dequant_scale_w_dq: {shape: [1, 1536], dtype: float32, uniform: [0.0002, 0.0006]}
      dequant_scale_w_dkv_kr: {shape: [1, 576], dtype: float32, uniform: [0.0002, 0.0006]}
      dequant_scale_w_uq_qr: {shape: [1, 1536], dtype: float32, uniform: [0.0002, 0.0006]}
