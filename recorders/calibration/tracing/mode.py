"""The base class of our dispatch modes. It undoes the ways in which torch behaves differently under a mode."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from goldenstore.recorders.calibration.call import Operator, signature

_KEPT_KEYS = tuple(map(torch._C._dispatch_key_parse, ("Conjugate", "Negative", "ZeroTensor")))


class Mode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds, only to switch it off."""
        return False

    def __torch_dispatch__(self, func: Operator, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # torch disables these dispatch keys inside a mode. Kernels that call `conj()` themselves need them.
        for key in _KEPT_KEYS:
            torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)
        kwargs = kwargs or {}
        if signature(func).name.startswith("bitwise") and func._overloadname == "Tensor":
            args = [torch.as_tensor(x) for x in args]  # torch 2.1 hands over a number, and then refuses it.
        given = dict(zip(signature(func).positional, args, strict=False)) | kwargs
        if signature(func).name == "native_dropout" and given["train"] is not False and 0 < given["p"] < 1:
            with self:
                kept = torch.empty_like(given["input"]).bernoulli_(1 - given["p"])
                return given["input"] * kept * (1 / (1 - given["p"])), kept.bool()
        return self.dispatch(func, args, kwargs, given)

    def dispatch(self, operator: Operator, args: Any, kwargs: dict[str, Any], given: dict[str, Any]) -> Any:
        raise NotImplementedError
