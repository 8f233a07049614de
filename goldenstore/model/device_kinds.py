"""The kinds of device, such as `npu` and `cpu`, that `--device` and a case's `requires` can name."""

from goldenstore.errors import UsageError
from goldenstore.plugins import Registry

BUILT_IN_DEVICES = {
    "npu": "goldenstore.replay.devices.npu:NpuDevice",
    "cuda": "goldenstore.replay.devices.cuda:CudaDevice",
    "paddle": "goldenstore.replay.devices.paddle:PaddleDevice",
    "cpu": "goldenstore.replay.devices.cpu:CpuDevice",
}


def known_kind(device: str) -> str:
    """The kind of `device`: `npu` for `NPU:0`. Raises `ValueError` if it is neither built in nor installed."""
    kind = device.lower().partition(":")[0]
    try:
        Registry("device", BUILT_IN_DEVICES).require(kind)
    except UsageError as error:
        raise ValueError(str(error)) from None
    return kind
