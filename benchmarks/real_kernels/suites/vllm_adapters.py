"""Calls vllm-ascend's kernels with the signatures of the references, as its own callers prepare them."""

import torch


def greedy_rejection(ends, drafts, targets, bonus, is_greedy=None):
    from vllm_ascend.ops.triton import reject_sample

    counts = ends.diff(prepend=ends.new_zeros(1)).tolist()
    output = torch.full((len(counts), max(counts) + 1), -1, dtype=torch.int32)
    launch = reject_sample.cal_grid_and_block_size(len(counts))
    reject_sample.rejection_greedy_sample_with_triton(
        output, counts, ends, drafts, targets, bonus, is_greedy, max(counts), *launch
    )
    return output
