"""Puts the stand-in where `import torch_npu` finds it, and adds to torch what torch_npu would."""

import enum
import importlib.machinery
import importlib.util
import sys
import unittest
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from goldenstore.errors import Unsupported
from goldenstore.recorders.drafting.npu_formats import FORMATS, UNDEFINED
from goldenstore.recorders.drafting.operator_names import reference_name
from goldenstore.recorders.sources.torch_npu_tests.roles import FORMAT_CAST
from goldenstore.recorders.sources.torch_npu_tests.stand_in import assertions, decorators, inputs, vllm_ascend
from goldenstore.recorders.sources.torch_npu_tests.stand_in.runtime import Runtime
from goldenstore.recorders.sources.torch_npu_tests.tracer import Tracer
from goldenstore.recorders.sources.torch_npu_tests.values import Downloaded, Unknown, is_npu

_DTYPE_CODES = {
    "float32": 256, "float16": 257, "int8": 258, "int32": 259, "uint8": 260, "int16": 262, "uint16": 263, "uint32": 264,
    "int64": 265, "uint64": 266, "float64": 267, "bool": 268, "complex64": 272, "complex128": 273, "bfloat16": 283,
    "int4": 285, "uint1": 286, "complex32": 289, "hifloat8": 290, "float8_e5m2": 291, "float8_e4m3fn": 292,
    "float8_e8m0fnu": 293, "float6_e3m2": 294, "float6_e2m3": 295, "float4_e2m1fn_x2": 296, "float4_e1m2fn_x2": 297,
}  # fmt: skip
"""torch_npu's operators take these numbers where they take a dtype."""


class _Module(ModuleType):
    """A module of the stand-in.

    With `operator`, any missing lower-case name is taken for an operator, since a private build of torch_npu may have
    it.
    """

    def __init__(self, name: str, members: dict[str, Any], operator: Callable[[str], Any] | None = None) -> None:
        super().__init__(name)
        vars(self).update(members, __path__=[], __spec__=importlib.machinery.ModuleSpec(name, None), _operator=operator)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        operator = vars(self)["_operator"]
        if operator and name.lstrip("_")[:1].islower():
            return operator(name)
        package = "vllm_ascend" if self.__name__.startswith("vllm_ascend") else "torch_npu"
        raise _Missing(f"the stand-in for {package} has no {self.__name__}.{name}")


class _Missing(Unsupported, AttributeError):
    """The stand-in lacks a name. This is also an `AttributeError`, so that `hasattr` works."""


def install(tracer: Tracer, family: Callable[[], str]) -> None:
    """Makes `import torch_npu` give the stand-in, whose operators call `tracer`. `family` gives the SoC to imitate."""

    def operators(prefix: str) -> Callable[[str], Any]:
        def find(name: str) -> Any:
            op = reference_name(f"{prefix}.{name}")

            def operator(*args: Any, **kwargs: Any) -> Any:
                return tracer.call(op, args, kwargs)

            # An operator's overloads are told apart by their arguments, as when torch is given the plain name.
            vars(operator).update(default=operator, out=operator)
            return operator

        return find

    def get_npu_format(tensor: Any) -> Any:
        with torch._C.DisableTorchFunction():
            memory = None if isinstance(tensor, Unknown) else tracer.ledger.memory(tensor)
        if memory and memory.format is not None:
            return formats(memory.format)
        return formats["NCHW" if memory and tensor.dim() == 4 else "ND"]

    def npu_format_cast(tensor: Any, acl_format: Any, *rest: Any, **packing: Any) -> Any:
        wanted = get_npu_format(acl_format) if isinstance(acl_format, torch.Tensor) else acl_format
        return tracer.call(FORMAT_CAST, (tensor, int(wanted), *rest), packing)

    formats: Any = enum.IntEnum("Format", {"UNDEFINED": UNDEFINED, **FORMATS})  # type: ignore[misc]
    runtime = Runtime(tracer.settings, family).members()
    for name in [name for name in sys.modules if name.partition(".")[0] == "torch_npu"]:
        del sys.modules[name]
    top = {**_DTYPE_CODES, "Format": formats, "get_npu_format": get_npu_format, "__version__": torch.__version__}
    _add(_Module("torch_npu", top | {"npu_format_cast": npu_format_cast}, operators("torch_npu")))
    _add(_Module("torch_npu.atb", {}, operators("torch_npu.atb")))
    for name, members in {
        "npu": runtime,
        "npu.utils": runtime,
        "_C": {"_npu_getOption": runtime["_option"]},
        "contrib": {},
        "utils": {},
        "testing": {},
        "testing.testcase": {"TestCase": assertions.TestCase, "run_tests": lambda: None},
        "testing.common_utils": _public(inputs) | _public(decorators),
        "testing.common_distributed": _public(decorators),
        "testing.decorator": _public(decorators),
    }.items():
        _add(_Module(f"torch_npu.{name}", members))
    # The real package cannot be imported without vllm.
    if not importlib.util.find_spec("vllm"):
        for name, members in vllm_ascend.MODULES.items():
            _add(_Module(name, members))
    for library in ("npu", "atb", vllm_ascend.LIBRARY):
        setattr(torch.ops, library, _Module(f"torch.ops.{library}", {}, operators(f"torch.ops.{library}")))
    _extend_torch(tracer)
    assertions.watch_library_comparisons()
    for module in (unittest, unittest.case):
        vars(module)["skip"] = decorators.skip


def is_imitated(module: str) -> bool:
    return isinstance(sys.modules.get(module), _Module)


def _add(module: ModuleType) -> None:
    sys.modules[module.__name__] = module
    parent, _, name = module.__name__.rpartition(".")
    if parent:
        setattr(sys.modules[parent], name, module)


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: x for name, x in vars(module).items() if getattr(x, "__module__", None) == module.__name__}


def _extend_torch(tracer: Tracer) -> None:
    from_numpy, generator, inclusive_range = torch.from_numpy, torch.Generator, torch.range

    def tied_from_numpy(array: Any) -> Any:
        if isinstance(array, Unknown):
            return array
        return array.tensor if isinstance(array, Downloaded) and array.tensor is not None else from_numpy(array)

    def set_default_device(device: Any) -> None:
        tracer.npu_is_default = is_npu(device)

    class HostGenerator(generator):  # type: ignore[misc, valid-type]
        def __new__(cls, device: Any = None) -> Any:
            return generator()

    sys.modules["torch.npu"] = sys.modules["torch_npu.npu"]
    additions: list[tuple[Any, str, Any]] = [
        (torch, "npu", sys.modules["torch_npu.npu"]),
        (torch, "from_numpy", tied_from_numpy),
        # The one factory that torch does not show to a function mode.
        (torch, "range", lambda *args, **kwargs: tracer.call(inclusive_range, args, kwargs)),
        (torch, "set_default_device", set_default_device),
        (torch, "Generator", HostGenerator),
        # A program is recorded as it runs eagerly. Whether it is compiled is a choice at replay.
        (torch, "compile", lambda model=None, **_: model if model is not None else lambda function: function),
        (torch.Tensor, "npu", lambda tensor, *_, **__: tensor.to("npu")),
        (torch.Tensor, "is_npu", property(lambda tensor: tensor.device.type == "npu")),
        (torch.nn.Module, "npu", lambda module, *_, **__: module.to("npu")),
    ]
    for owner, name, value in additions:
        setattr(owner, name, value)
