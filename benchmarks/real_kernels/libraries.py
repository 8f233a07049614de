"""Finds the kernel library in a folder, and supplies stand-ins for the card and the frameworks that it expects."""

import contextlib
import functools
import importlib
import logging
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import xxhash

from benchmarks.real_kernels.importing import import_from
from goldenstore.errors import UsageError

_CORES = 4
_UNIFIED_BUFFER_BITS = 1572864  # That of an Ascend 910B, from which some kernels choose their blocks.


def _module(name: str, **contents: Any) -> None:
    """Adds a module with these contents, and any package above it that is missing."""
    parent, _, child = name.rpartition(".")
    if parent and parent not in sys.modules:
        _module(parent)
    module = sys.modules.setdefault(name, ModuleType(name))
    module.__dict__.update(contents)
    module.__dict__.setdefault("__path__", [])
    if parent:
        setattr(sys.modules[parent], child, module)


def _unchanged(*arguments: Any, **options: Any) -> Callable[[Any], Any]:
    """Stands in for a decorator that takes options."""
    return lambda function: function


class _DeviceGuard(contextlib.nullcontext[None]):
    def __init__(self, device: object = None) -> None:
        super().__init__()


def _pretend_a_card() -> None:
    properties = SimpleNamespace(
        name="interpreter",
        multi_processor_count=_CORES,
        vector_core_num=_CORES,
        cube_core_num=_CORES // 2,
        major=8,
        minor=0,
        L2_cache_size=40 << 20,
        total_memory=32 << 30,
        shared_memory_per_block=48 << 10,
        max_threads_per_multi_processor=2048,
        warp_size=32,
    )
    card = {
        "device": _DeviceGuard,
        "_DeviceGuard": _DeviceGuard,
        "current_device": lambda: 0,
        "device_count": lambda: 1,
        "get_device_name": lambda device=None: properties.name,
        "get_device_properties": lambda device=None: properties,
        "get_device_capability": lambda device=None: (properties.major, properties.minor),
        "synchronize": lambda device=None: None,
    }
    vars(torch.cuda).update(card)
    vars(torch.cpu).update(device=_DeviceGuard)
    _module("torch.npu", **card, is_available=lambda: False)
    _module("torch_npu", npu=sys.modules["torch.npu"])
    torch.Tensor.npu = torch.Tensor.cuda = lambda self, *where: self  # type: ignore[attr-defined, method-assign, assignment]
    torch.compile = lambda function=None, **options: function or _unchanged()  # type: ignore[assignment]
    os.environ["ASCEND_UB_CAPACITY_BITS"] = str(_UNIFIED_BUFFER_BITS)


def _liger(package: Path, for_ascend: bool) -> None:
    import_from(package)
    _module("torch.hip", is_available=lambda: False)  # Some releases look for it on a host that has no card.
    # Its kernels ask whether a tensor is distributed, and importing the real class takes longer than most suites run.
    _module("torch.distributed.tensor", DTensor=type("DTensor", (), {}), Shard=type("Shard", (), {}))


def _flag_gems(package: Path, for_ascend: bool) -> None:
    os.environ["GEMS_VENDOR"] = "ascend" if for_ascend else "nvidia"
    import_from(
        package, lambda name: bool(re.fullmatch(r"flag_gems\.(testing|runtime(\.backend(\._\w+(\.utils)?)?)?)", name))
    )
    triton = importlib.import_module("triton")
    yaml = importlib.import_module("yaml")
    yaml.safe_load = functools.partial(yaml.load, Loader=yaml.CSafeLoader)  # type: ignore[attr-defined]  # For speed.

    def libtuner(configs: Any, key: Any, prune_configs_by: Any = None, **tuning: Any) -> Any:
        return triton.autotune(configs, [], prune_configs_by=prune_configs_by)

    # These two keep compiled kernels and timings, of which the interpreter has none.
    importlib.import_module("flag_gems.utils")
    _module("flag_gems.utils.libentry", libentry=_unchanged, libtuner=libtuner)
    for name in ("triton_lang_helper", "pointwise_dynamic"):  # These must see the card's name, before it is changed.
        if (package / f"utils/{name}.py").exists():
            importlib.import_module(f"flag_gems.utils.{name}")
    if (package / "runtime").is_dir():
        importlib.import_module("flag_gems.runtime").device.name = "cpu"  # Where its operators allocate results.
    # Its generator of elementwise kernels takes only compiled functions, of which it needs the source and a key.
    interpreted = importlib.import_module("triton.runtime.interpreter").InterpretedFunction
    vars(sys.modules["flag_gems.utils.pointwise_dynamic"]).update(JITFunction=interpreted)
    interpreted.src = property(lambda self: triton.JITFunction(self.fn).src)
    interpreted.cache_key = property(lambda self: xxhash.xxh3_64_hexdigest(self.src.encode()))
    interpreted.__globals__ = property(lambda self: self.fn.__globals__)
    interpreted.__module__ = property(lambda self: self.fn.__module__)


def _vllm_ascend(package: Path, for_ascend: bool) -> None:
    import_from(package)
    triton = importlib.import_module("triton")
    tl = triton.language
    _module("vllm.triton_utils", HAS_TRITON=True, triton=triton, tl=tl, tldevice=tl.extra.libdevice)
    _module("vllm.logger", logger=logging.getLogger("vllm"), init_logger=logging.getLogger)
    _module("vllm.utils.torch_utils", direct_register_custom_op=lambda *arguments, **options: None)
    _module("vllm.utils.math_utils", cdiv=triton.cdiv, next_power_of_2=triton.next_power_of_2)
    _module("vllm.v1.attention.backends.utils", PAD_SLOT_ID=-1)
    _module("vllm.utils.platform_utils", num_compute_units=lambda device=None: _CORES)
    alone = SimpleNamespace(world_size=1, rank_in_group=0)
    _module("vllm.distributed", get_pcp_group=lambda: alone)
    _module("vllm.distributed.parallel_state", get_tp_group=lambda: alone)
    _module("vllm.forward_context", get_forward_context=lambda: SimpleNamespace(attn_metadata=None))
    importlib.import_module("vllm_ascend")
    _module("vllm_ascend.ascend_config", get_ascend_config=lambda: SimpleNamespace(enable_reduce_sample=False))
    _module("vllm.attention.backends.utils", PAD_SLOT_ID=-1)
    if (package / "ops/triton/triton_utils.py").exists():
        importlib.import_module("vllm_ascend.ops.triton.triton_utils").init_device_properties_triton()


def _sgl_kernel_npu(package: Path, for_ascend: bool) -> None:
    import_from(package)


def _fla(package: Path, for_ascend: bool) -> None:
    import_from(package, lambda name: name == "fla.utils" or ".backends" in name)


_SET_UPS = {
    "liger_kernel": _liger,
    "flag_gems": _flag_gems,
    "vllm_ascend": _vllm_ascend,
    "sgl_kernel_npu": _sgl_kernel_npu,
    "fla": _fla,
}


def find_package(tree: Path) -> Path:
    """The folder of the library's package in a checkout, or in a release that was unpacked or installed there."""
    for name in _SET_UPS:
        for folder in (tree / "src", tree / "python" / name, tree):
            if any((folder / name).glob("*.py")) or (folder / name / "ops").is_dir():
                return (folder / name).resolve()
    raise UsageError(f"{tree} holds none of the packages {', '.join(_SET_UPS)}")


def load_library(tree: Path, for_ascend: bool = False) -> None:
    """Makes the library in `tree` importable. This patches torch and Triton, so use a process for nothing else.

    With `for_ascend`, FlagGems takes its block sizes from its Ascend backend.
    """
    package = find_package(tree)
    importlib.import_module("tests.stacks.triton_cpu.interpreter")
    _pretend_a_card()
    _SET_UPS[package.name](package, for_ascend)
