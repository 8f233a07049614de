"""Finds which `torch.nn.Module` is running, and in which step, so that a case can be named after it.

It reads the call stack, because forward hooks would turn off some of torch's fast paths.
"""

import inspect
import itertools
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import torch

from goldenstore.recorders.capture.choice import Place

_MODULE_CALL = torch.nn.Module._call_impl.__code__


class _Root(NamedTuple):
    """What is known of one outermost module. The weak reference removes the entry when the module is freed."""

    alive: "weakref.ref[torch.nn.Module]"
    names: dict[int, str]
    steps: Iterator[int]


class ModulePaths:
    """Names the running module, remembering the submodule names of each outermost module that it has met."""

    def __init__(self) -> None:
        self._known: dict[int, _Root] = {}  # The key is the module's id, since a module may define its own equality.
        self._step: int | None = None
        self._step_key = f"golden step {id(self)}"

    def current(self) -> Place:
        """Where the present call is made. One outside every module, such as an optimiser's, is in the latest step."""
        frames = []
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_code is _MODULE_CALL:
                frames.append(frame.f_locals)
        if not frames:
            return Place(step=self._step)
        outermost = frames.pop()
        root = self._root(outermost["self"])
        # The step is written among the locals of the outermost call, and so lasts exactly as long as that call. To hold
        # on to the frame instead would keep its tensors alive.
        if self._step_key not in outermost:
            outermost[self._step_key] = next(root.steps)
        self._step = outermost[self._step_key]
        label = top = type(outermost["self"]).__name__
        path = ""
        for module in (variables["self"] for variables in reversed(frames)):
            # A module that is no attribute of the outermost one, such as a loss, has no path, and is labelled by class.
            name = root.names.get(id(module))
            label, path = (f"{top}.{name}", name) if name else (f"{label}.{type(module).__name__}", path)
        return Place(label, path, self._step)

    def _root(self, module: torch.nn.Module) -> _Root:
        key = id(module)
        if key not in self._known:
            alive = weakref.ref(module, lambda _: self._known.pop(key, None))
            names = {id(child): name for name, child in module.named_modules()}
            self._known[key] = _Root(alive, names, itertools.count())
        return self._known[key]
