"""Loads the software that an NPU needs (torch_npu, CANN and the driver), or says which part is wrong."""

import importlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import torch

from goldenstore.errors import DeviceError

SELF_CHECK = "To check a bundle without an NPU, replay it with --device cpu."

_ASCEND = Path("/usr/local/Ascend")


def load_torch_npu() -> ModuleType:
    """Imports torch_npu without starting a device. Raises `DeviceError`, with the remedy, if that fails."""
    release = _release(torch.__version__)
    if importlib.util.find_spec("torch_npu") is None:
        raise DeviceError(
            "torch_npu is not installed, so no NPU can be used. On an NPU host, install the release that goes with "
            f"torch {torch.__version__}: pip install 'torch-npu=={release}.*'"
        )
    installed = installed_torch_npu()
    if installed and _release(installed) != release:
        raise DeviceError(
            f"torch_npu {installed} needs torch {_release(installed)}, but torch is {torch.__version__}. Install "
            f"'torch=={_release(installed)}.*' (the CPU build), or 'torch-npu=={release}.*' if your CANN supports it."
        )
    try:
        return importlib.import_module("torch_npu")
    except Exception as error:  # Loading native libraries can fail in any way.
        raise DeviceError(explain_import_error(error)) from error


def explain_import_error(error: BaseException) -> str:
    """Turns an error from importing torch_npu into its likely cause and the remedy."""
    text = " ".join(f"{error} {error.__cause__ or ''}".split())
    if missing := re.search(r"(lib[\w.+-]+): cannot open shared object", text):
        if missing[1].startswith(("libascend_hal", "libdrv")):
            return (
                f"the Ascend driver's {missing[1]} was not found. Install the driver; in a container, mount "
                f"{_ASCEND}/driver and add its lib64/driver folder to LD_LIBRARY_PATH."
            )
        return f"CANN's libraries were not found ({missing[1]}). {_cann_remedy()}"
    if "Two accelerators" in text:
        return f"torch {torch.__version__} is built for another accelerator. torch_npu needs the CPU build of torch."
    if symbol := re.search(r"undefined symbol: (\w+)", text):
        other = "torch" if re.search(r"c10|torch|2at", symbol[1]) else "CANN"
        return (
            f"torch_npu {installed_torch_npu()} does not match this {other} (undefined symbol {symbol[1]}). "
            "Install a torch, torch_npu and CANN that torch_npu's compatibility table lists together."
        )
    return f"torch_npu cannot be imported: {type(error).__name__}: {text}"


def count_devices(torch_npu: ModuleType) -> int:
    """The number of visible NPUs. Raises `DeviceError` if there is none."""
    count: int = torch_npu.npu.device_count()
    if count:
        return count
    visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if visible is not None:
        raise DeviceError(
            f"no NPU is visible with ASCEND_RT_VISIBLE_DEVICES='{visible}'. Unset it, or list installed cards in "
            "ascending order."
        )
    driver = "See what `npu-smi info` lists" if shutil.which("npu-smi") else "Check that the driver is installed"
    raise DeviceError(
        f"torch_npu finds no NPU. {driver}, and that this user or container can open /dev/davinci* and "
        "/dev/davinci_manager."
    )


def installed_torch_npu() -> str:
    return next((found.version for found in importlib.metadata.distributions(name="torch_npu")), "")


def stack_versions(torch_npu: ModuleType) -> dict[str, str]:
    """The versions of torch_npu, CANN and the driver, keyed as in `requires`. One that cannot be read is `unknown`."""
    # torch_npu can ask only CANN 8.1 and later, and its older releases cannot ask at all.
    ask = getattr(torch_npu.utils, "get_cann_version", lambda module: "")
    home = os.environ.get("ASCEND_HOME_PATH")
    cann_files = (
        [file for depth in ("", "*/") for file in Path(home).glob(f"{depth}ascend_*_install.info")] if home else []
    )
    return {
        "torch_npu": installed_torch_npu() or str(torch_npu.__version__),
        "cann": ask("CANN") or _version_in(cann_files),
        "driver": ask("DRIVER") or _version_in(_ASCEND.glob("driver/version.info")),
    }


def _release(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _version_in(files: Iterable[Path]) -> str:
    for file in sorted(files):
        if os.access(file, os.R_OK) and (line := re.search(r"(?im)^version=(\S+)", file.read_text(errors="replace"))):
            return line[1]
    return "unknown"


def _cann_remedy() -> str:
    homes = [Path(home) for home in [os.environ.get("ASCEND_HOME_PATH")] if home]
    roots = [root / name for root in (_ASCEND, Path.home() / "Ascend") for name in ("cann", "ascend-toolkit", "nnae")]
    for folder in (*homes, *(home.parent for home in homes), *roots):
        if os.access(folder / "set_env.sh", os.R_OK):
            return f"Run `source {folder}/set_env.sh` in this shell first."
    return f"Install the CANN toolkit, then source its set_env.sh (usually in {_ASCEND}/ascend-toolkit)."
