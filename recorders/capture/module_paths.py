"""Finds which `torch.nn.Module` is running, so that a case can be named after it.

It reads the call stack, because forward hooks would turn off some of torch's fast paths.
"""

import inspect
import weakref

import torch

_MODULE_CALL = torch.nn.Module._call_impl.__code__


class ModulePaths:
    """Names the running module, remembering the submodule names of each outermost module that it has met."""

    def __init__(self) -> None:
        # The key is the module's id, since a module may define its own equality. The weak reference removes the entry
        # when the module is freed.
        self._known: dict[int, tuple[weakref.ref[torch.nn.Module], dict[int, str]]] = {}

    def current(self) -> str:
        """Returns a path such as `Net.blocks.0.mlp`, or "" outside any module.

        The path is the outermost module's class, followed by attribute names.
        """
        running = []
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_code is _MODULE_CALL:
                running.append(frame.f_locals["self"])
        if not running:
            return ""
        root = running.pop()
        path = top = type(root).__name__
        for module in reversed(running):
            # A module that is no attribute of the outermost one, such as a loss, is named by its class.
            name = self._names(root).get(id(module))
            path = f"{top}.{name}" if name else f"{path}.{type(module).__name__}"
        return path

    def _names(self, root: torch.nn.Module) -> dict[int, str]:
        key = id(root)
        if key not in self._known:
            alive = weakref.ref(root, lambda _: self._known.pop(key, None))
            self._known[key] = alive, {id(module): name for name, module in root.named_modules()}
        return self._known[key][1]
