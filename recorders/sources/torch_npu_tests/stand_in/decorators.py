"""The decorators of `torch_npu.testing`, which here leave marks for the recorder to read in place of skipping."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from goldenstore.model.soc import soc_family

Decorator = Callable[[Any], Any]


def _marking(**marks: Any) -> Decorator:
    def mark(test: Any) -> Any:
        test.golden_marks = {**getattr(test, "golden_marks", {}), **marks}
        return test

    return mark


def marks_of(*owners: Any) -> dict[str, Any]:
    return {key: value for owner in owners for key, value in getattr(owner, "golden_marks", {}).items()}


def skip(reason: Any) -> Any:
    """Replaces `unittest.skip`, and only marks the test, so that `--include-skipped` can still run it."""
    return _marking(skipped="")(reason) if callable(reason) else _marking(skipped=reason)


def SupportedDevices(supported_devices: str | Sequence[str]) -> Decorator:
    names = [supported_devices] if isinstance(supported_devices, str) else supported_devices
    return _marking(soc=tuple(dict.fromkeys(soc_family(name) or name for name in names)))


def SkipIfNotGteCANNVersion(base_version: str, module: str = "CANN") -> Decorator:
    return _marking(**{"driver" if module == "DRIVER" else "cann": base_version})


def skipIfUnsupportMultiNPU(npu_number_needed: int) -> Decorator:
    return _marking(devices=npu_number_needed)


def Dtypes(*dtypes: Any) -> Decorator:
    return _marking(dtype=dtypes)


def Formats(*formats: Any) -> Decorator:
    return _marking(format=formats)


def instantiate_tests(cls: type) -> type:
    """Replaces each method that has `Dtypes` or `Formats` with one for every combination."""
    for name, method in list(vars(cls).items()):
        axes = {axis: marks_of(method)[axis] for axis in ("dtype", "format") if axis in marks_of(method)}
        if not axes:
            continue
        parameters = inspect.signature(method).parameters
        for values in itertools.product(*axes.values()):
            chosen = {one: value for axis, value in zip(axes, values, strict=True) for one in parameters if axis in one}
            suffix = "".join(f"_{str(value).removeprefix('torch.')}" for value in values)
            setattr(cls, name + suffix, _bound(method, chosen | ({"device": "npu"} if "device" in parameters else {})))
        delattr(cls, name)
    return cls


def _bound(method: Any, keywords: dict[str, Any]) -> Any:
    return functools.wraps(method)(lambda self: method(self, **keywords))
