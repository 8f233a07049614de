"""The in-memory data that all other packages share: cases, expectations and results. Nothing here imports torch.

How cases are stored is declared separately, in `goldenstore.bundle.schema`.
"""
