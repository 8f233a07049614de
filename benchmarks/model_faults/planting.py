"""Ways to change one module of a model for the length of a `with` block. Each returns a function of that module."""

import contextlib
from unittest import mock

import torch


def attribute(name, change):
    return lambda module: mock.patch.object(module, name, change(getattr(module, name)))


def weight(change, name="weight"):
    @contextlib.contextmanager
    def planted(module):
        tensor = getattr(module, name)
        right, tensor.data = tensor.data, change(tensor.data.clone()).contiguous()
        try:
            yield
        finally:
            tensor.data = right

    return planted


def kernel(function):
    """`function` takes the module and its arguments, in the place of its `forward`."""
    return lambda module: mock.patch.dict(
        vars(module), forward=lambda *args, **kwargs: function(module, *args, **kwargs)
    )


def output(change, place=0):
    def changed(module, *args, **kwargs):
        result = type(module).forward(module, *args, **kwargs)
        if isinstance(result, tuple):
            return (*result[:place], change(result[place]), *result[place + 1 :])
        return change(result)

    return kernel(changed)


def keyword(name, change):
    def changed(module, *args, **kwargs):
        return type(module).forward(module, *args, **kwargs | {name: change(kwargs[name])})

    return kernel(changed)


def wiring(child, before=lambda x: x, after=lambda x: x):
    """The parent changes the first argument that it gives a child, or what it gets back. The child is left honest."""

    def planted(module):
        honest = getattr(module, child)
        return mock.patch.dict(vars(module), {child: lambda x, *rest: after(honest(before(x), *rest))})

    return planted


def gradient(change):
    """Leaves the forward pass alone, and changes the gradient that enters the module."""

    class Changed(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, upstream):
            return change(upstream)

    return output(Changed.apply)


def cache(change):
    """`change` alters the keys and values that a decode step reads from the cache."""

    class Faulty:
        def __init__(self, honest):
            self._honest = honest

        def update(self, keys, *args, **kwargs):
            found = self._honest.update(keys, *args, **kwargs)
            return change(*found) if keys.shape[2] == 1 else found

    return keyword("cache", Faulty)


def filled(index, value):
    def change(x):
        x = x.clone()
        x[index] = value
        return x

    return change


def late(axis, count=1):
    """A race: the last elements along an axis are read before they are written, and still hold their neighbours."""

    def change(x):
        size = x.shape[axis]
        if size < 2 * count:
            return x
        return torch.cat([x.narrow(axis, 0, size - count), x.narrow(axis, size - 2 * count, count)], axis)

    return change
