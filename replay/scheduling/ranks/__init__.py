"""Runs collective cases, which need one worker process for each rank, connected by torch.distributed."""
