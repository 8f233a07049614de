"""Random streams that depend on what they are for, and not on what was drawn before."""

import random

import numpy as np
import torch
import xxhash


def generator_for(*identity: object) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(xxhash.xxh3_128_intdigest(repr(identity).encode())))


def seed_global_streams(*identity: object) -> None:
    """For other people's code, which draws from torch's, NumPy's and Python's own generators."""
    seed = xxhash.xxh32_intdigest(" ".join(map(str, identity)).encode())
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
