"""Chooses how an NPU runs ATB's operations. Imports no torch until an operation is asked for."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from goldenstore.errors import DeviceError, Unsupported
from goldenstore.options.declarations import ATB_ROUTES

if TYPE_CHECKING:
    import torch

    from goldenstore.execution.allow_list import Operator
    from goldenstore.replay.atb.card import Card
    from goldenstore.replay.atb.step import AtbCall

TEST_LIBRARY, TORCH_ATB, TORCH_NPU = ROUTES = ATB_ROUTES
"""The best comes first."""

_OPERATION = re.compile(r"atb\.[A-Za-z0-9]+Operation")
_LIBRARY_FILE = "lib/libatb_test_framework.so"


class Route:
    """The route that is asked for, or else the best that the host has. It is loaded on first use."""

    def __init__(self, card: Card, wanted: str = "") -> None:
        self._card = card
        # Read now, because importing torch_atb points the variable at its own folder.
        home = os.environ.get("ATB_HOME_PATH")
        self._library = Path(home, _LIBRARY_FILE) if home else None
        if wanted and (lack := self._lack(wanted)):
            raise DeviceError(f"--atb-route {wanted}: {lack}")
        self.name = wanted or next(name for name in ROUTES if not self._lack(name))

    def operator(self, op: str) -> Operator:
        """The function that runs a step such as `atb.LinearOperation` by this route."""
        from goldenstore.replay.atb.step import as_result, read_call

        if not _OPERATION.fullmatch(op):
            raise Unsupported(f"{op} is not the name of an ATB operation")
        run = self._run

        def call(*tensors: torch.Tensor, **keywords: Any) -> Any:
            try:
                return as_result(run(read_call(op, tensors, keywords)))
            except Unsupported as skip:
                raise Unsupported(f"the {self.name} route: {skip.lack}", raised=skip.raised) from skip

        return call

    def _lack(self, name: str) -> str | None:
        """Why this host cannot use a route, with the remedy, or None if it can."""
        if name == TEST_LIBRARY and self._library is None:
            return "ATB_HOME_PATH is not set. Build ATB with its test framework, and source its set_env.sh."
        if name == TEST_LIBRARY and self._library and not self._library.is_file():
            return f"there is no {self._library}. Build ATB with its test framework, and source its set_env.sh."
        if name == TORCH_ATB and importlib.util.find_spec("torch_atb") is None:
            return "torch_atb is not installed. NNAL's installer adds it when given --torch_atb."
        return None

    @functools.cached_property
    def _run(self) -> Callable[[AtbCall], list[torch.Tensor]]:
        import torch

        from goldenstore.replay.atb import bindings, library
        from goldenstore.replay.atb.torch_route import route as torch_route

        try:
            if self.name == TEST_LIBRARY:
                torch.classes.load_library(str(self._library))
                return functools.partial(library.run, torch.classes.OperationTorch.OperationTorch, self._card)
            if self.name == TORCH_ATB:
                return functools.partial(bindings.run, importlib.import_module("torch_atb"), self._card)
        except (OSError, ImportError, RuntimeError) as error:
            raise DeviceError(
                f"the {self.name} route did not load; source ATB's set_env.sh, or choose another with --atb-route: "
                f"{error}"
            ) from error
        return functools.partial(torch_route.run, self._card)
