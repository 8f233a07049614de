"""Holds golden's verdict on attention beside FlashAttention's test rule, on the same honest and faulty kernels.

python -m benchmarks.verdicts.attention [--seed N]

That rule passes an output whose largest error is at most twice that of a plain PyTorch run in the same dtype. Exits
with 1 if golden misses more faults than it does, or has a false alarm.
"""

import argparse
import itertools
import math
import sys
from collections import Counter
from functools import partial

import torch
import torch.nn.functional as F

from tests.trial_kernels.trial import Trial

HEAD_SIZE = 128
KEYS = (512, 1024, 4096)
PHASES = {"prefill": (1, 256), "decode": (8, 1)}
"""Heads and queries. The queries are the last tokens of a causal sequence, as in chunked prefill."""
DATA = {"flat": (1.0, 0.0), "peaked": (4.0, 0.0), "off-centre": (1.0, 1.0)}
"""The deviation of the logits and the mean of the values."""


def visible(queries, keys, shift=0):
    return torch.arange(keys) <= torch.arange(queries)[:, None] + keys - queries + shift


def reference(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, visible(q.shape[-2], k.shape[-2]))


def plain(q, k, v):
    """Every operator rounds its result to the inputs' dtype."""
    scores = (q.float() @ k.float().mT).to(q.dtype) * HEAD_SIZE**-0.5
    weights = scores.masked_fill(~visible(q.shape[-2], k.shape[-2]), -math.inf).softmax(-1)
    return (weights.float() @ v.float()).to(q.dtype)


def tiled(q, k, v, tile=128, scale=HEAD_SIZE**-0.5, shift=0, rounds_scores=False, scales_query=False, backward=False):
    """Online softmax over tiles of keys, with float32 statistics and the weights rounded for the matrix unit."""
    dtype, mask = q.dtype, visible(q.shape[-2], k.shape[-2], shift)
    q, scale = ((q * scale).float(), 1.0) if scales_query else (q.float(), scale)
    peak, total, output = torch.tensor(-1e30), 0.0, 0.0
    for start in range(0, k.shape[-2], tile)[:: -1 if backward else 1]:
        scores = q @ k[..., start : start + tile, :].float().mT
        scores = (scores.to(dtype) * scale).float() if rounds_scores else scores * scale
        scores = scores.masked_fill(~mask[:, start : start + tile], -math.inf)
        new_peak = torch.maximum(peak, scores.amax(-1, keepdim=True))
        weights, shrink = torch.exp(scores - new_peak), torch.exp(peak - new_peak)
        total = total * shrink + weights.sum(-1, keepdim=True)
        output = output * shrink + weights.to(dtype).float() @ v[..., start : start + tile, :].float()
        peak = new_peak
    return (output / total).to(dtype)


def split_keys(q, k, v, parts=4):
    """Flash decoding: each part of the keys gives a rounded output, and those are merged."""
    scores = (q.float() @ k.float().mT * HEAD_SIZE**-0.5).masked_fill(~visible(q.shape[-2], k.shape[-2]), -1e30)
    pairs = list(zip(scores.chunk(parts, -1), v.chunk(parts, -2), strict=True))
    outputs = torch.stack([(s.softmax(-1).to(q.dtype).float() @ part.float()).to(q.dtype) for s, part in pairs])
    shares = torch.stack([s.logsumexp(-1, keepdim=True) for s, _ in pairs]).softmax(0)
    return (outputs * shares).sum(0).to(q.dtype)


def without_last_keys(q, k, v, count):
    scores = (q.float() @ k.float().mT * HEAD_SIZE**-0.5).masked_fill(~visible(q.shape[-2], k.shape[-2]), -math.inf)
    return (scores[..., :-count].softmax(-1).to(q.dtype).float() @ v[..., :-count, :].float()).to(q.dtype)


def wrong_block(q, k, v, size, heads=slice(None)):
    """One block of a paged cache is read in place of its neighbour."""
    k, v = k.clone(), v.clone()
    for cache in (k, v):
        cache[:, heads, size : 2 * size] = cache[:, heads, :size]
    return tiled(q, k, v)


HONEST = {
    "torch's fused kernel": reference,
    "plain": plain,
    "tiles of 128": tiled,
    "tiles of 64, last first": partial(tiled, tile=64, backward=True),
    "tiles, scores rounded": partial(tiled, tile=256, rounds_scores=True),
    "tiles, query scaled first": partial(tiled, tile=512, scales_query=True),
    "split keys": split_keys,
}
FAULTS = {
    "scale 3% high": partial(tiled, scale=1.03 * HEAD_SIZE**-0.5),
    "scale 3% low": partial(tiled, scale=0.97 * HEAD_SIZE**-0.5),
    "mask hides one key too many": partial(tiled, shift=-1),
    "mask shows one key too many": partial(tiled, shift=1),
    "last 128 keys dropped": partial(without_last_keys, count=128),
    "last 16 keys dropped": partial(without_last_keys, count=16),
    "wrong block of 128": partial(wrong_block, size=128),
    "wrong block of 16, one head": partial(wrong_block, size=16, heads=slice(1)),
}


def settings(seed):
    generator = torch.Generator().manual_seed(seed)
    for dtype, keys, phase, data in itertools.product((torch.float16, torch.bfloat16), KEYS, PHASES, DATA):
        (heads, queries), (deviation, mean) = PHASES[phase], DATA[data]
        q, k, v = (torch.randn(1, heads, n, HEAD_SIZE, generator=generator) for n in (queries, keys, keys))
        yield f"{dtype}, {keys} keys, {phase}, {data}", [x.to(dtype) for x in (q * deviation, k, v + mean)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    counts, most_used = Counter(), 0.0
    for setting, inputs in settings(parser.parse_args().seed):
        trial, true, sound = Trial(reference, *inputs), reference(*(x.double() for x in inputs)), tiled(*inputs)
        limit = 2 * (plain(*inputs) - true).abs().max()
        for name, kernel in (HONEST | FAULTS).items():
            output, honest = kernel(*inputs), name in HONEST
            if not honest and torch.equal(output, sound):  # The data does not reach the fault.
                continue
            (finding,) = trial.findings(output)
            passes = {"golden": finding.problem is None, "flash": bool((output - true).abs().max() <= limit)}
            counts["all", honest] += 1
            counts.update((rule, honest) for rule, passed in passes.items() if passed != honest)
            most_used = max(most_used, finding.used if honest else 0.0)
            if wrong := [rule for rule, passed in passes.items() if passed != honest]:
                print(f"{'false alarm' if honest else 'miss'} of {' and '.join(wrong)}: {name}; {setting}")
    print(f"\n| Rule | False alarms, of {counts['all', True]} | Misses, of {counts['all', False]} |\n|---|--:|--:|")
    for rule in ("golden", "flash"):
        print(f"| {rule} | {counts[rule, True]} | {counts[rule, False]} |")
    print(f"\nAn honest kernel used at most {most_used:.0%} of its budget.")
    return 1 if counts["golden", True] or counts["golden", False] > counts["flash", False] else 0


if __name__ == "__main__":
    sys.exit(main())
