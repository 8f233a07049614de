"""Calls FlagGems' kernels as torch calls the operators that they replace."""

import importlib


def _function(module, name):
    return lambda *args, **kwargs: getattr(importlib.import_module(f"flag_gems.{module}"), name)(*args, **kwargs)


def _reduction(module, whole, along, dim_as_list=False):
    """One function for the two overloads of a reduction. For some, torch's dispatcher turns `dim` into a list."""

    def reduce(x, dim=None, *args, **kwargs):
        if dim is None:
            return _function(module, whole)(x, **kwargs)
        return _function(module, along)(x, [dim] if dim_as_list and isinstance(dim, int) else dim, *args, **kwargs)

    return reduce


sum = _reduction("ops.sum", "sum", "sum_dim", dim_as_list=True)
amax = _reduction("ops.amax", "amax", "amax", dim_as_list=True)
max = _reduction("ops.max", "max", "max_dim")
mean = _reduction("ops.mean", "mean", "mean_dim", dim_as_list=True)


def weight_norm(v, g, dim=0):
    return _function("ops.weightnorm", "weight_norm_interface")(v, g, dim)[0]


def cross_entropy(logits, target, weight=None, reduction="mean", **options):
    code = ("none", "mean", "sum").index(reduction)
    return _function("ops.cross_entropy_loss", "cross_entropy_loss")(logits, target, weight, code, **options)
