"""Which module is running, read from the call stack: hooks would turn off some of torch's fast paths."""

import inspect
import weakref

import torch

_MODULE_CALL = torch.nn.Module._call_impl.__code__


class ModulePaths:
    def __init__(self) -> None:
        # By identity, since a module may define equality, and without keeping any alive.
        self._known: dict[int, tuple[weakref.ref[torch.nn.Module], dict[int, str]]] = {}

    def current(self) -> str:
        """Such as `Net.blocks.0.mlp`: the outermost module's class, then attributes. Empty outside any module."""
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
            # One that was made on the spot, such as a loss, has no attribute's name.
            name = self._names(root).get(id(module))
            path = f"{top}.{name}" if name else f"{path}.{type(module).__name__}"
        return path

    def _names(self, root: torch.nn.Module) -> dict[int, str]:
        key = id(root)
        if key not in self._known:
            alive = weakref.ref(root, lambda _: self._known.pop(key, None))
            self._known[key] = alive, {id(module): name for name, module in root.named_modules()}
        return self._known[key][1]
