"""msprobe's rule for comparing two dumps of modules, applied in memory, which is many times quicker than msprobe.

`--judge msprobe` runs msprobe itself on the same faults, to check this against.
"""

import contextlib
import functools
import warnings
from collections import Counter

from goldenstore.modules.boundary import tensors_in


class MsprobeRule:
    """The right model's dump is taken first, and each later one is held to it."""

    def __init__(self, model, program):
        self._model, self._program = model, program
        self._right = self._dump()

    def _dump(self):
        """The inputs, with the weights, and the outputs of each call, in the order in which the calls ended."""
        calls, counts = {}, Counter()

        def note(path, direction, inputs, outputs, weights=()):
            counts[path, direction] += 1
            inputs, outputs = ([x.detach().clone() for x in tensors_in(y, "").values()] for y in (inputs, outputs))
            calls[path, direction, counts[path, direction]] = ([*inputs, *weights], outputs)

        def forward(path, module, args, kwargs, result):
            note(path, "forward", (args, kwargs), result, [x.detach() for x in module.parameters(recurse=False)])

        def backward(path, module, of_inputs, of_outputs):
            note(path, "backward", of_outputs, of_inputs)

        with contextlib.ExitStack() as hooks, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for path, module in self._model.named_modules():
                hooks.enter_context(module.register_forward_hook(functools.partial(forward, path), with_kwargs=True))
                if self._model.training:
                    hooks.enter_context(module.register_full_backward_hook(functools.partial(backward, path)))
            self._program()
        return calls

    def blamed(self):
        """Runs the program again. Returns the module of each call that would be an error or a warning, in order."""
        calls = self._dump().items()
        return [key[0] for key, call in calls if key in self._right and _is_flagged(call, self._right[key])]


def _is_flagged(ours, theirs):
    # A tensor that both dumps share, as they do an unchanged weight, cannot be the worst of its call.
    inputs, outputs = (
        [(x, y) for x, y in zip(*sides, strict=False) if x.data_ptr() != y.data_ptr()]
        for sides in zip(ours, theirs, strict=True)
    )
    for x, y in (*inputs, *outputs):
        if (x.shape, x.dtype) != (y.shape, y.dtype) or (y.isfinite().all() and not x.isfinite().all()):
            return True
    if _worst(_share_within_a_thousandth, inputs) > 0.9 and _worst(_share_within_a_thousandth, outputs) < 0.1:
        return True
    return (cosine := _worst(_cosine, inputs)) > 0.9 and cosine - _worst(_cosine, outputs) > 0.1


def _worst(figure, pairs):
    """msprobe has no figure for a scalar, or where the figure is NaN."""
    figures = (float(figure(x.float().flatten(), y.float().flatten())) for x, y in pairs if x.dim())
    return min((x for x in figures if x == x), default=1.0)


def _share_within_a_thousandth(actual, expected):
    return ((actual == expected) | ((actual - expected).abs() < 0.001 * expected.abs())).float().mean()


def _cosine(actual, expected):
    return actual @ expected / (actual.norm() * expected.norm())
