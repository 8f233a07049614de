"""Imitates `torch.npu` for a single device. Options that a test sets become the settings of the cases that follow."""

import contextlib
import enum
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from goldenstore.model.settings import CUBE_MATH_TYPES, Setting, canonical_settings

_CHIPS = {
    "Ascend910A": ("Ascend910A", 101),
    "Ascend910B": ("Ascend910B3", 223),
    "Ascend910_93": ("Ascend910_9391", 250),
    "Ascend310P": ("Ascend310P3", 202),
    "Ascend310B": ("Ascend310B1", 240),
    "Ascend950": ("Ascend950", 260),
}
_WITHOUT_EFFECT = (
    "synchronize", "set_device", "empty_cache", "init", "clear_npu_overflow_flag", "reset_peak_memory_stats",
    "use_compatible_impl",
)  # fmt: skip


class Runtime:
    def __init__(self, settings: dict[str, Setting], family: Callable[[], str]) -> None:
        """`family` is called whenever a test asks what chip it has."""
        self._settings = settings
        self._family = family

    def members(self) -> dict[str, Any]:
        cube_types = {name: number for number, name in enumerate(CUBE_MATH_TYPES)} | {"FORCE_GRP_ACC_FOR_FP32": 4}
        return {
            **dict.fromkeys(_WITHOUT_EFFECT, _nothing),
            **dict.fromkeys(("Stream", "Event", "current_stream", "default_stream"), _Stream),
            **dict.fromkeys(("stream", "device"), contextlib.nullcontext),
            **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported", "is_support_inf_nan"), _yes),
            **dict.fromkeys(("manual_seed", "manual_seed_all"), torch.default_generator.manual_seed),
            "_is_gte_cann_version": _yes,
            "_option": lambda name: b"enable" if self._settings.get(name.lower()) else b"disable",
            "device_count": lambda: 1,
            "current_device": lambda: 0,
            "get_device_name": lambda *_: self._chip()[0],
            "get_soc_version": lambda: self._chip()[1],
            "get_device_properties": lambda *_: SimpleNamespace(name=self._chip()[0], total_memory=64 << 30),
            "get_rng_state": lambda *_: torch.get_rng_state(),
            "set_rng_state": lambda state, *_: torch.set_rng_state(state),
            "set_compile_mode": lambda jit_compile=False: self.set("jit_compile", bool(jit_compile)),
            "is_jit_compile_false": lambda: not self._settings.get("jit_compile"),
            "set_option": self._set_each,
            "CubeMathType": enum.IntEnum("CubeMathType", cube_types),
            "config": _Options(self, "config", allow_internal_format=False),
            "matmul": _Options(self, "matmul", allow_hf32=False, cube_math_type=None),
            "conv": _Options(self, "conv", allow_hf32=True),
        }

    def set(self, name: str, value: Any) -> None:
        if value is None:
            self._settings.pop(name.rpartition(".")[2], None)
        # torch_npu has options that no case can set, and accepts misspelt ones too.
        with contextlib.suppress(ValueError):
            self._settings.update(canonical_settings({name: getattr(value, "name", value)}))

    def _set_each(self, options: dict[str, Any]) -> None:
        for name, value in options.items():
            self.set(name, value)

    def _chip(self) -> tuple[str, int]:
        return _CHIPS.get(self._family(), _CHIPS["Ascend910B"])


class _Options:
    def __init__(self, runtime: Runtime, prefix: str, **defaults: Any) -> None:
        vars(self).update(defaults, _runtime=runtime, _prefix=prefix)

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value
        vars(self)["_runtime"].set(f"{vars(self)['_prefix']}.{name}", value)


class _Stream:
    """Imitates both streams and events. Waiting does nothing, since calls take effect in the order they are made."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.synchronize = self.wait = self.record = self.wait_stream = self.wait_event = _nothing


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _yes(*args: Any, **kwargs: Any) -> bool:
    return True
