"""NVIDIA GPUs as a device, which lets a bundle be checked on a second kind of accelerator."""

import contextlib
from collections.abc import Iterator

import torch

from goldenstore.errors import DeviceError
from goldenstore.execution.observation import Observation
from goldenstore.model.case import Case
from goldenstore.replay.devices.base import TorchDevice


class CudaDevice(TorchDevice):
    def acquire(self) -> None:
        count = torch.cuda.device_count()
        if not count:
            raise DeviceError(
                f"torch {torch.__version__} sees no CUDA device. Install a CUDA build of torch on a host with a GPU, "
                "or pass --device cpu for a self-check."
            )
        place = self.spec.place or "0"
        if not place.isdecimal() or int(place) >= count:
            raise DeviceError(f"there is no device {self.spec}: this host has cuda:0 to cuda:{count - 1}")
        self.device = torch.device("cuda", int(place))
        torch.cuda.set_device(self.device)

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)

    def is_fault(self, error: BaseException) -> bool:
        return "CUDA error" in str(error)

    def environment(self) -> dict[str, str]:
        name = torch.cuda.get_device_name(self.device)
        return {"device": f"{self.device} ({name})", **super().environment(), "cuda": str(torch.version.cuda)}

    @contextlib.contextmanager
    def configured(self, case: Case, observation: Observation) -> Iterator[None]:
        matmul, convolution = torch.backends.cuda.matmul, torch.backends.cudnn
        before = matmul.allow_tf32, convolution.allow_tf32
        if not self.spec.defaults:
            matmul.allow_tf32 = convolution.allow_tf32 = False
        # TF32 rounds operands much as HF32 does.
        convolves = any("conv" in step.op for program in case.programs for step in program.steps)
        observation.mode = "hf32" if matmul.allow_tf32 or (convolves and convolution.allow_tf32) else None
        try:
            yield
        finally:
            matmul.allow_tf32, convolution.allow_tf32 = before
