"""Applies a case's settings as torch_npu's process-wide options, and tells how those options make the NPU round."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from types import ModuleType

import torch

from goldenstore.errors import Unsupported
from goldenstore.model.case import Case
from goldenstore.model.settings import CUBE_MATH_TYPES, Setting

OPTIONS = {
    "cube_math_type": "CUBE_MATH_TYPE",
    "matmul_allow_hf32": "ALLOW_MATMUL_HF32",
    "conv_allow_hf32": "ALLOW_CONV_HF32",
    "precision_mode": "ACL_PRECISION_MODE",
    "allow_internal_format": "ALLOW_INTERNAL_FORMAT",
}
_UNSET = ""
_KEEP_FLOAT32, _ALLOW_FLOAT16 = "must_keep_origin_dtype", "allow_fp32_to_fp16"
# These chips multiply matrices in float16 alone: told to keep float32, they would refuse it.
_FLOAT16_CUBES = ("Ascend910A", "Ascend310P")

PLAIN_FORMATS = frozenset({0, 1, 2, 30})
"""NCHW, NHWC, ND and NCDHW, between which a cast changes only the storage's label."""
FRACTAL_NZ = 29
NO_CAST = -1

_TASK_QUEUE = "TASK_QUEUE_ENABLE"


def pin_task_queue() -> None:
    """Chooses torch_npu's default level of its task queue. It must be called before torch_npu is imported.

    At level 2 aclnn checks its arguments on the queue, so a dtype that it refuses would arrive as a fault of the card.
    """
    os.environ[_TASK_QUEUE] = "1"


def task_queue_level() -> str:
    """The level of the task queue in this process. Blocking launches switch the queue off, whatever its level."""
    return "0" if os.environ.get("ASCEND_LAUNCH_BLOCKING") == "1" else os.environ.get(_TASK_QUEUE, "1")


def pinned_settings(family: str | None) -> dict[str, Setting]:
    """The settings that replay uses by default: prebuilt kernels, as precise as this SoC family allows."""
    return {
        "jit_compile": False,  # Chips before the 910B would otherwise compile a kernel for each shape.
        "cube_math_type": _UNSET,
        "matmul_allow_hf32": False,
        "conv_allow_hf32": False,
        "precision_mode": _ALLOW_FLOAT16 if family in _FLOAT16_CUBES else _KEEP_FLOAT32,
    }


def needs_internal_formats(case: Case, family: str | None) -> bool:
    """Whether `allow_internal_format` must be on, because an input has a format such as FRACTAL_NZ.

    Both the cast and the operator need it. An Ascend950 refuses the option.
    """
    formats = {view.format for program in case.programs for view in program.views}
    return bool(formats - PLAIN_FORMATS - {None, NO_CAST}) and family != "Ascend950"


def option_text(name: str, value: Setting) -> str:
    """A setting's value as the string that `torch.npu.set_option` takes."""
    if isinstance(value, bool):
        return "enable" if value else "disable"
    return str(CUBE_MATH_TYPES.index(str(value)) if name == "cube_math_type" and value != _UNSET else value)


class Options:
    """Reads and writes torch_npu's options by the names that a case's settings use."""

    def __init__(self, torch_npu: ModuleType, family: str | None) -> None:
        self._torch_npu = torch_npu
        self._float16_cube = family in _FLOAT16_CUBES
        self._pinned = pinned_settings(family)
        self._when_unset = {**self._pinned, "conv_allow_hf32": True, "allow_internal_format": True}

    def read(self, name: str) -> Setting:
        if name == "deterministic":
            return torch.are_deterministic_algorithms_enabled()
        if name == "jit_compile":
            return not self._torch_npu.npu.is_jit_compile_false()
        # Two of these options have no public getter.
        text = (self._torch_npu._C._npu_getOption(OPTIONS[name]) or b"").decode()
        if not text:
            return self._when_unset[name]
        if name == "cube_math_type":
            return CUBE_MATH_TYPES[int(text)]
        return text if name == "precision_mode" else text == "enable"

    def write(self, name: str, value: Setting) -> None:
        """Sets an option, unless it already has the value, since a change can make CANN recompile."""
        if self.read(name) == value:
            return
        if name == "deterministic":
            torch.use_deterministic_algorithms(bool(value))
        elif name == "jit_compile":
            self._torch_npu.npu.set_compile_mode(jit_compile=value)
        else:
            text, known = option_text(name, value), list(getattr(self._torch_npu.npu, "CubeMathType", ()))
            # A release that lacks this number would accept it and then ignore it.
            if name == "cube_math_type" and text and int(text) not in known:
                raise Unsupported(f"this torch_npu has no cube_math_type {value}")
            self._torch_npu.npu.set_option({OPTIONS[name]: text})

    def pin(self) -> None:
        for name, value in self._pinned.items():
            self.write(name, value)

    @contextlib.contextmanager
    def applied(self, settings: Mapping[str, Setting]) -> Iterator[None]:
        """Applies settings until the block ends. Raises `Unsupported` for one that does not take effect."""
        with contextlib.ExitStack() as restore:
            for name, value in settings.items():
                restore.callback(self.write, name, self.read(name))
                self.write(name, value)
                if self.read(name) != value:
                    raise Unsupported(f"this NPU does not take the setting {name}={value}")
            yield

    def rounding(self, convolution: bool) -> str | None:
        """What the float32 operands of a matrix product or a convolution are rounded to, if anything."""
        cube = _UNSET if convolution else self.read("cube_math_type")
        if cube == _UNSET:
            hf32 = self.read("conv_allow_hf32" if convolution else "matmul_allow_hf32")
            float16 = self.read("precision_mode") == _ALLOW_FLOAT16
        else:
            hf32 = cube in ("USE_HF32", "ALLOW_FP32_DOWN_PRECISION")
            float16 = cube in ("USE_FP16", "ALLOW_FP32_DOWN_PRECISION")
        if hf32 and not self._float16_cube:
            return "hf32"
        return "float16" if float16 else None
