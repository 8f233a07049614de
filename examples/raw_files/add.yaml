op: torch.add
cases:
  - name: vectors
    matrix: {length: [8, 64, 1003]}
    args:
      - {shape: [$length], dtype: float32, normal: [0, 1]}
      - {shape: [$length], dtype: float32, normal: [0, 1]}
