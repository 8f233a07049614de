"""`golden repro`: writes one case as a folder that shows its failure to someone who has only torch.

`repro.py` makes the call in plain torch, `data.pt` holds its tensors, and `judge.zip` is a copy of replay's own judge.
"""
