"""The CPU as a device. It tests a bundle, the tolerances or a user's kernel, but says nothing about an accelerator."""

from goldenstore.errors import UsageError
from goldenstore.execution.placement import HOST
from goldenstore.replay.devices.base import TorchDevice


class CpuDevice(TorchDevice):
    def acquire(self) -> None:
        if self.spec.place not in ("", "0"):
            raise UsageError(f"--device {self.spec}: there is one CPU device, 'cpu'; --jobs sets its workers")
        self.device = HOST

    def lack(self, error: BaseException) -> str | None:
        if str(error) == "Invalid scalar type":
            return "this torch's gloo does not exchange that dtype"
        return super().lack(error)

    def environment(self) -> dict[str, str]:
        return {"device": "cpu (self-check)", **super().environment()}
