"""Seeds random numbers by what they are drawn for, so that a case's data does not depend on the cases before it."""

import random

import numpy as np
import torch
import xxhash


def generator_for(*identity: object) -> np.random.Generator:
    """A new generator whose numbers depend only on `identity`, such as a seed and a case's id."""
    return np.random.Generator(np.random.PCG64(xxhash.xxh3_128_intdigest(repr(identity).encode())))


def seed_global_streams(*identity: object) -> None:
    """Seeds the global generators of torch, NumPy and Python, for other people's code that draws from them."""
    seed = xxhash.xxh32_intdigest(" ".join(map(str, identity)).encode())
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
