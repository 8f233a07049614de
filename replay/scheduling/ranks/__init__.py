"""Cases of several ranks: one worker for each, joined by torch.distributed."""
