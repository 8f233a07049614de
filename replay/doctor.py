"""`golden doctor`: checks whether this host can replay on its NPUs and, if not, says what to do.

A broken installation can crash or hang the process that loads it, so every probe runs in a worker.
"""

import contextlib
import functools
import platform
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

import msgspec

from goldenstore import native
from goldenstore.errors import DeviceError, Unsupported
from goldenstore.execution.error_text import describe_error
from goldenstore.model.versions import at_least, is_known
from goldenstore.replay.devices import DeviceSpec
from goldenstore.workers import Lost, Pool, Retire, Sent

if TYPE_CHECKING:
    from goldenstore.replay.devices.npu import NpuDevice

# The CANN that each torch_npu was released with, from torch_npu's compatibility table.
_RELEASED_WITH = {
    "9.1.0": "2.12.0 2.11.0 2.10.0.post4 2.9.0.post6 2.7.1.post8",
    "9.0.0": "2.9.0.post2 2.8.0.post4 2.7.1.post4",
    "8.5.0": "2.9.0 2.8.0.post2 2.7.1.post2 2.6.0.post5",
    "8.3.RC1": "2.8.0 2.7.1 2.6.0.post3 2.1.0.post17",
    "8.2.RC1": "2.6.0 2.5.1.post1 2.1.0.post13",
    "8.1.RC1": "2.5.1 2.4.0.post4 2.3.1.post6 2.1.0.post12",
    "8.0.0": "2.4.0.post2 2.3.1.post4 2.1.0.post10",
}
_STACK = "software"
_MOST_WORKERS = 8


class HostCheck(msgspec.Struct):
    """The state of one part of the host, such as torch_npu, the driver or a card."""

    part: str
    status: Literal["ok", "warning", "problem"]
    detail: str


def examine(
    devices: Sequence[DeviceSpec] = (), imports: Sequence[str] = (), timeout: float = 300.0
) -> Iterator[HostCheck]:
    """Checks the software and then, if that is sound, the cards. Without `devices`, tries every NPU."""
    yield HostCheck("python", "ok", f"{platform.python_version()} on {platform.machine()}")
    yield _native_passes()
    present: list[DeviceSpec] = []
    for reply in _probe([_STACK], imports, timeout):
        if isinstance(reply, HostCheck):
            yield reply
        else:
            present.append(reply)
    if present:
        tried = _probe(devices or present, imports, timeout)
        yield from sorted((x for x in tried if isinstance(x, HostCheck)), key=lambda x: (len(x.part), x.part))


def _native_passes() -> HostCheck:
    if native.PASSES:
        return HostCheck("judging", "ok", f"native, with {native.PASSES.instructions()} instructions")
    return HostCheck(
        "judging",
        "ok",
        "in NumPy, which gives the same verdicts, and is slower on large cases. For the native pass, install golden "
        "again where there are a C compiler and Python's headers, and leave GOLDEN_NATIVE unset.",
    )


def diagnose_cann(cann: str, torch_npu: str) -> HostCheck:
    """Warns if the version of CANN is unknown, or older than the one that this torch_npu was released with."""
    if not is_known(cann):
        return HostCheck(
            "cann", "warning", "version unknown, so cases that require one are skipped. Source CANN's set_env.sh."
        )
    wanted = next((cann for cann, releases in _RELEASED_WITH.items() if torch_npu in releases.split()), "0")
    if not at_least(cann, wanted):
        return HostCheck(
            "cann",
            "warning",
            f"{cann} is older than the {wanted} that torch_npu {torch_npu} was released with, so operators may be "
            "missing. Upgrade CANN, or install the torch_npu that goes with it.",
        )
    return HostCheck("cann", "ok", cann)


def diagnose_card(device: "NpuDevice") -> HostCheck:
    """Runs a prebuilt kernel on a card, and then a format cast, which is the first thing to need CANN's compiler."""
    part, facts = str(device.spec), device.environment()
    chip = f"{facts['chip']}, of the family {facts['soc']}"
    if not device.healthy():
        return HostCheck(
            part,
            "problem",
            f"{chip}, could not add two tensors ({device.ailment}). Check that CANN's kernels (ops) package for this "
            "chip is installed, and that `npu-smi info` shows the card as healthy.",
        )
    try:
        survives = device.survives_format_cast()
    except Unsupported as lack:
        return HostCheck(part, "warning", f"{chip}, can add, but {lack}, so cases in that format will be skipped.")
    except RuntimeError as error:
        return HostCheck(
            part,
            "problem",
            f"{chip}, can add, but cannot cast a format. That usually means that CANN's operator compiler does not "
            "start: it runs in this Python, and needs the packages that CANN's installation guide lists, often with "
            f"NumPy 1. {describe_error(error)}",
        )
    if not survives:
        return HostCheck(part, "problem", f"{chip}, can add, but a cast to FRACTAL_NZ and back changed the values.")
    return HostCheck(part, "ok", f"{chip}; a test kernel and a format cast gave the right answers")


def _probe(
    tasks: Sequence[str | DeviceSpec], imports: Sequence[str], timeout: float
) -> Iterator[HostCheck | DeviceSpec]:
    opener = functools.partial(_Prober, imports)
    with Pool[str | DeviceSpec]([opener] * min(len(tasks), _MOST_WORKERS), timeout) as pool:
        for event in pool.run(tasks):
            if isinstance(event, Sent):
                yield event.reply
            elif isinstance(event, Lost):
                advice = "Check that the driver, CANN, torch and torch_npu are releases that go together."
                yield HostCheck(str(event.task), "problem", f"{event.reason.rstrip('.')}. {advice}")


class _Prober(contextlib.AbstractContextManager["_Prober"]):
    """The worker that runs one probe and then exits, so that no probe is affected by an earlier one."""

    def __init__(self, imports: Sequence[str]) -> None:
        self._imports = imports

    def __exit__(self, *exception: object) -> None:
        return None

    def greeting(self) -> None:
        return None

    def handle(self, task: str | DeviceSpec) -> Iterator[HostCheck | DeviceSpec]:
        if isinstance(task, DeviceSpec):
            yield self._try_device(task)
        else:
            yield from self._load_stack()
        raise Retire

    def _load_stack(self) -> Iterator[HostCheck | DeviceSpec]:
        import torch

        from goldenstore.replay.devices.npu_stack import count_devices, load_torch_npu, stack_versions

        yield HostCheck("torch", "ok", str(torch.__version__))
        part = "torch_npu"
        try:
            torch_npu = load_torch_npu()
            versions = stack_versions(torch_npu)
            yield HostCheck(part, "ok", versions[part])
            yield diagnose_cann(versions["cann"], versions[part])
            if versions["driver"] == "unknown":
                mount = "A container needs /usr/local/Ascend/driver/version.info and /etc/ascend_install.info mounted."
                yield HostCheck("driver", "warning", f"version unknown. {mount}")
            else:
                yield HostCheck("driver", "ok", versions["driver"])
            part = "devices"
            yield from [DeviceSpec("npu", str(index)) for index in range(count_devices(torch_npu))]
        except DeviceError as error:
            yield HostCheck(part, "problem", str(error))

    def _try_device(self, spec: DeviceSpec) -> HostCheck:
        from goldenstore.execution.user_code import load_module
        from goldenstore.replay.devices.npu import NpuDevice

        try:
            device = NpuDevice(spec)
            with device:
                for module in self._imports:
                    load_module(module)
                return diagnose_card(device)
        except DeviceError as error:
            return HostCheck(str(spec), "problem", str(error))
