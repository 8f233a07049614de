"""What `msprobe compare` would say of two dumps. Its rules are reproduced here, and msprobe itself is not run.

A dump has each module's first floating input and output, forward and backward, in the order in which they ended.
"""

import contextlib
import functools
import warnings

import torch

from goldenstore.modules.boundary import tensors_in


def _first(tensors):
    floats = (x for x in tensors_in(tensors, "").values() if x.is_floating_point())
    return next((x.detach().double().flatten() for x in floats), None)


def dump(model, program):
    rows = []

    def forward(path, module, args, kwargs, result):
        rows.append((path, _first((args, kwargs)), _first(result)))

    def backward(path, module, of_inputs, of_outputs):
        rows.append((path, _first(of_outputs), _first(of_inputs)))

    with contextlib.ExitStack() as hooks, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for path, module in model.named_modules():
            hooks.enter_context(module.register_forward_hook(functools.partial(forward, path), with_kwargs=True))
            if model.training:
                hooks.enter_context(module.register_full_backward_hook(functools.partial(backward, path)))
        program()
    return [row for row in rows if row[2] is not None]


def _cosine(actual, expected):
    return (
        1.0 if actual is None or torch.equal(actual, expected) else float(torch.cosine_similarity(actual, expected, 0))
    )


def _share_within_a_thousandth(actual, expected):
    return 1.0 if actual is None else float(((actual - expected).abs() <= 0.001 * expected.abs()).double().mean())


def _present_rule(inputs, outputs):
    """An error where good inputs give a bad output, or a warning where the cosine drops."""
    is_error = _share_within_a_thousandth(*inputs) > 0.9 and _share_within_a_thousandth(*outputs) < 0.1
    return is_error or (_cosine(*inputs) > 0.9 and _cosine(*inputs) - _cosine(*outputs) > 0.1)


def _cosine_rule(inputs, outputs):
    """The fixed limits of earlier releases, which the present one keeps for MindSpore."""
    cosine, worst = _cosine(*outputs), float((outputs[0] - outputs[1]).abs().max())
    return (cosine < 0.99 and worst > 0.001) or cosine < 0.9 or worst > 1


def first_flagged(ours, theirs):
    """The first module that the present rule flags, and the first that the cosine rule does. Either may be None."""
    return tuple(_first_flagged(rule, ours, theirs) for rule in (_present_rule, _cosine_rule))


def _first_flagged(rule, ours, theirs):
    for (path, *actual), (other, *expected) in zip(ours, theirs, strict=False):
        shapes = [[x if x is None else x.shape for x in side] for side in (actual, expected)]
        if path != other or shapes[0] != shapes[1] or rule(*zip(actual, expected, strict=True)):
            return path
    return None
