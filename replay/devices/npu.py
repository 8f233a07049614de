"""Ascend NPUs as a device, through torch_npu."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from goldenstore.errors import DeviceError, UnfitDevice, Unsupported
from goldenstore.execution.allow_list import Operator
from goldenstore.execution.executor import describe_error, is_expected_error
from goldenstore.execution.memory import is_out_of_memory
from goldenstore.execution.npu_options import (
    FRACTAL_NZ,
    NO_CAST,
    PLAIN_FORMATS,
    Options,
    needs_internal_formats,
    pin_task_queue,
    task_queue_level,
)
from goldenstore.execution.observation import Observation
from goldenstore.execution.operators import Operators
from goldenstore.model import atb_step
from goldenstore.model.arguments import Constant, Output
from goldenstore.model.case import GRADIENT_OP, Blob, Case, Program, Requirements
from goldenstore.model.chip_arithmetic import arithmetic_entry, arithmetic_in_force
from goldenstore.model.settings import canonical_settings
from goldenstore.model.soc import chip_family
from goldenstore.replay.atb.card import Card
from goldenstore.replay.atb.routes import TORCH_NPU, Route
from goldenstore.replay.devices import NotOnDevice
from goldenstore.replay.devices.base import TorchDevice
from goldenstore.replay.devices.npu_fallback import expose_fallbacks, fallbacks_in, may_call, raise_python_warnings
from goldenstore.replay.devices.npu_silent_paths import silent_cpu_paths
from goldenstore.replay.devices.npu_stack import (
    SELF_CHECK,
    count_devices,
    load_torch_npu,
    stack_versions,
)
from goldenstore.replay.devices.requirements import unmet_requirement
from goldenstore.workers.held_stderr import HeldStderr

# These errors mean that the device has faulted: those of torch_npu's task queue, and CANN's codes from 500000 to
# 559999, which blame CANN or the hardware and not the caller. Codes from 560000 come from aclnn before it launches
# anything.
_FAULT = re.compile(
    r"Inner error is reported|called asynchronously|error code(?: is|:) ?5[0-5]\d{4}|(?:UCE|ECC|LINK) ERROR|FORCE STOP"
)
_LOGGED_LAUNCH_FAILURE = re.compile(r"(?m)^\[E[^\]]*\] .*(call acl\w+ failed.*)")
_HARDWARE_FAULT = re.compile(r"error code(?: is|:) ?507\d{3}")
_CANN_MESSAGE = re.compile(r"\bE[A-Z\d]\d{4}\b.*")
_NO_OPERATOR = re.compile(r"not in libopapi|libatb\.so|Could not run '")
# torch_npu keeps the first table of angles that a process gives this operator, and uses that in every later call.
_KEEPS_FIRST_INPUT = "torch_npu._npu_rotary_embedding"
_LACKS = {
    r"not implemented for DT_(\w+)": "the NPU's kernel does not take {}",
    r"(?:has|have) incorrect dtypes? ([\w, ]+)\. (?:It should be|Reason:)": "the NPU's kernel does not take {}",
    r"'?\w+_npu['\"]? not implemented for '(\w+)'": "the NPU's kernel does not take {}",
    r"not support (?:torch\.)?(\w+) dtype": "the NPU's kernel does not take {}",
    r"(?m)^(\w+) has not been supported": "torch_npu has no dtype {}",
    r"(aclnn\w+) or \w+ not in libopapi": "this CANN has no {}",
    r"(aclnnNpuFormatCast) does not exist": "this CANN has no {}",
    # An Ascend950 is first asked how it would store the tensor, and answers with this code if it has no such format.
    r"(aclnnNpuFormatCast)CalculateSizeAndFormat, error code is 161002": "{} does not offer this format on this chip",
    r"(libatb\.so)": "{} was not found: install NNAL and source its set_env.sh",
}


class NpuDevice(TorchDevice):
    """One Ascend card. It pins the precision options, detects fallbacks to the CPU, and tells faults from refusals."""

    _spent = False
    """Whether something has happened after which only a new process can give trustworthy results."""
    _warned_of_float64 = False

    @staticmethod
    def count() -> int:
        """How many devices `npu:all` means. Starts none of them."""
        try:
            return count_devices(load_torch_npu())
        except DeviceError as error:
            raise DeviceError(f"{error} {SELF_CHECK}") from error

    def acquire(self) -> None:
        expose_fallbacks()
        if not self.spec.defaults:
            pin_task_queue()
        count = self.count()
        place = self.spec.place or "0"
        if not place.isdecimal() or int(place) >= count:
            present = "only npu:0" if count == 1 else f"npu:0 to npu:{count - 1}"
            raise DeviceError(f"there is no device {self.spec}: this host has {present}")
        self._torch_npu = torch_npu = load_torch_npu()
        self.device = torch.device("npu", int(place))
        try:
            torch_npu.npu.set_device(self.device)
            self._chip: str = torch_npu.npu.get_device_name(self.device.index)
            self._saturates = not torch_npu.npu.utils.is_support_inf_nan()
            self._family = chip_family(self._chip)
            self._options = Options(torch_npu, self._family)
            if not self.spec.defaults:
                self._options.pin()
        except RuntimeError as error:
            raise UnfitDevice(
                f"{self.device} did not start. See whether `npu-smi info` shows it as healthy and free, or choose "
                f"another with --device. {describe_error(error)}"
            ) from error
        if self.spec.soc and self._family not in (None, self.spec.soc):
            raise DeviceError(
                f"--soc {self.spec.soc} contradicts {self.device}, which is an {self._family}. Leave --soc out: "
                "an NPU is judged by its own arithmetic."
            )
        self._versions = stack_versions(torch_npu)
        self.format_cast = self._cast_format
        self._atb = Route(Card(self.device, self._cast_format, self.synchronize, self.operator), self.spec.atb_route)
        self._fell_back_earlier: list[str] = []
        self._stderr = HeldStderr()

    def __exit__(self, *exception: Any) -> None:
        self._stderr.release()

    def synchronize(self) -> None:
        try:
            self._torch_npu.npu.synchronize()
        except RuntimeError:
            # torch_npu reports a failed launch once, and then drops every operator in silence.
            self._spent = True
            raise

    def healthy(self) -> bool:
        return not self._spent and super().healthy()

    def operator(self, name: str) -> Operator:
        return self._atb.operator(name) if name.startswith(atb_step.PREFIX) else super().operator(name)

    def is_fault(self, error: BaseException) -> bool:
        return _FAULT.search(str(error)) is not None

    def lack(self, error: BaseException) -> str | None:
        for pattern, wording in _LACKS.items():
            if found := re.search(pattern, str(error)):
                return wording.format(found[1])
        return super().lack(error)

    def environment(self) -> dict[str, str]:
        return {
            "device": f"{self.device} ({self._chip})",
            "chip": self._chip,
            "soc": self._family or self._chip,
            **super().environment(),
            **self._versions,
            "precision": "device defaults" if self.spec.defaults else "pinned",
            "jit_compile": "on" if self.spec.defaults and self._options.read("jit_compile") else "off",
            "task_queue": task_queue_level(),
            "overflow": "saturates" if self._saturates else "infinity",
            **arithmetic_entry(
                self._family or self.spec.soc, arithmetic_in_force(self.spec.soc, self._family, self._saturates)
            ),
            "atb_route": self._atb.name,
        }

    def unmet(self, requires: Requirements) -> str | None:
        host = {"soc": self._family or self._chip, "torch": torch.__version__, **self._versions}
        return unmet_requirement(requires, self.spec.kind, host)

    def survives_format_cast(self) -> bool:
        """Whether a small matrix keeps its values in FRACTAL_NZ, which before CANN 9.1 needs the operator compiler.

        Raises `RuntimeError` if the cast fails, and `Unsupported` if the device does not give that format.
        """
        matrix = torch.arange(32 * 32, dtype=torch.float16).reshape(32, 32)
        with self._options.applied({} if self._family == "Ascend950" else {"allow_internal_format": True}):
            return torch.equal(self._cast_format(matrix.to(self.device), FRACTAL_NZ).cpu(), matrix)

    def execute(self, case: Case, program: Program, blobs: Sequence[Blob], operators: Operators) -> Observation:
        # Asking for bfloat16 there gives errors of many kinds, some of them asynchronous.
        if self._family in ("Ascend910A", "Ascend310P") and _needs_bfloat16(program):
            raise Unsupported(f"{self._family} has no bfloat16")
        # torch_npu warns of each fallback only once. One that it gave outside any case, as for a module of --import,
        # must be remembered.
        self._fell_back_earlier += fallbacks_in(self._hear())
        _refuse([name for name in self._fell_back_earlier if any(may_call(step.op, name) for step in program.steps)])
        raise_python_warnings()
        try:
            with silent_cpu_paths(program) as on_the_cpu:
                observation = super().execute(case, program, blobs, operators)
        finally:
            heard = self._hear()
            self._refuse_warned(heard)
        # After a failed launch, torch_npu empties its queue before it marks the queue as failed, and a synchronise in
        # between succeeds. It logs the failure before either, so the log is checked too.
        if not observation.faulted and (failure := _LOGGED_LAUNCH_FAILURE.search(heard)):
            observation.error, observation.faulted = RuntimeError(failure[1]), True
        self._spent |= observation.faulted
        observation.spoils_later_cases = any(step.op == _KEEPS_FIRST_INPUT for step in program.steps)
        _refuse(on_the_cpu)
        if isinstance(observation.error, Warning):
            self._refuse_warned(str(observation.error))
        if observation.error:
            self._screen_npu_error(observation.error, program, not any(map(operators.has_kernel_for, program.steps)))
        if self._warned_of_float64 and _narrows_float64(program, observation, operators):
            raise Unsupported("torch_npu gives float32 in place of float64")
        return observation

    @contextlib.contextmanager
    def configured(self, case: Case, observation: Observation) -> Iterator[None]:
        try:
            settings = canonical_settings(case.settings)
        except ValueError as error:
            raise Unsupported(str(error)) from error
        if settings.pop("static_graph", False):
            raise Unsupported("static graphs are Paddle's")
        if not self.spec.defaults:
            self._options.pin()
        # ATB's outputs may have internal formats even if its inputs do not. An Ascend950 refuses the option.
        in_atb = case.op.startswith(atb_step.PREFIX) and self._atb.name != TORCH_NPU and self._family != "Ascend950"
        if in_atb or needs_internal_formats(case, self._family):
            settings.setdefault("allow_internal_format", True)
        with self._options.applied(settings):
            observation.mode, observation.saturates = self._rounding(case), self._saturates
            observation.soc = self._family
            yield

    def _screen_npu_error(self, error: BaseException, program: Program, stock: bool) -> None:
        """Raises if an error reflects the host, even one that came late or has the type that the case expects."""
        text = str(error)
        _refuse(fallbacks_in(text))
        if program.raises and program.raises.match and is_expected_error(error, program.raises):
            return
        lacks_operator = program.raises is not None and _NO_OPERATOR.search(text) is not None
        self.skip_if_lacking(error, program, stock and lacks_operator)
        if program.raises and (lacks_operator or is_out_of_memory(error) or _HARDWARE_FAULT.search(text)):
            raise error

    def _hear(self) -> str:
        """Returns what native code has written to standard error since the last call, and passes it on."""
        text = self._stderr.pass_on()
        self._warned_of_float64 |= "do not support double dtype" in text
        return text

    def _refuse_warned(self, warning: str) -> None:
        fallbacks = fallbacks_in(warning)
        self._spent |= bool(fallbacks)  # This process would not warn of them again.
        _refuse(fallbacks)

    def _rounding(self, case: Case) -> str | None:
        """The format that this case's float32 matrix operands are rounded to, if any."""
        ops = {step.op for program in case.programs for step in program.steps} - {GRADIENT_OP}
        modes = {self._options.rounding(convolution=re.search("conv(?!ert)", op) is not None) for op in ops}
        return next((mode for mode in ("float16", "hf32") if mode in modes), None)

    def _cast_format(self, tensor: torch.Tensor, wanted: int) -> torch.Tensor:
        if wanted == NO_CAST:
            return tensor
        # A cast between plain formats runs no kernel, so it is hidden from any dispatch mode that --import entered.
        with _disable_current_modes() if wanted in PLAIN_FORMATS else contextlib.nullcontext():
            try:
                cast: torch.Tensor = self._torch_npu.npu_format_cast(tensor, wanted)
                self.synchronize()
            except RuntimeError as error:
                self._spent |= self.is_fault(error)
                # A reason is cut short, and torch_npu puts CANN's own message after a long preamble, so it is repeated.
                cause = _CANN_MESSAGE.search(str(error))
                lead = f"{cause[0]}\n" if cause else ""
                raise RuntimeError(f"the cast to format {wanted} failed: {lead}{error}") from error
            if int(self._torch_npu.get_npu_format(cast)) != wanted:
                raise Unsupported(f"the device did not give format {wanted}")
        return cast


def _refuse(fallbacks: list[str]) -> None:
    if fallbacks:
        raise NotOnDevice(f"{fallbacks[0]} fell back to the CPU, so the NPU was not tested")


def _needs_bfloat16(program: Program) -> bool:
    """Whether the program has a bfloat16 input on the device, or asks for that dtype, as a cast does."""
    asked = any(Constant("dtype", "bfloat16") in (*step.args, *step.kwargs.values()) for step in program.steps)
    return asked or any(buffer.dtype == "bfloat16" and not buffer.host for buffer in program.buffers)


def _narrows_float64(program: Program, observation: Observation, operators: Operators) -> bool:
    """Whether torch_npu gave float32 for a float64 output, as it does by design for a cast to float64."""
    for value in program.values():
        if value.dtype == "float64" and isinstance(value.of, Output):
            actual = observation.results.get(value.of.step, [])[value.of.leaf or 0 :][:1]
            if actual and actual[0] is not None and actual[0].dtype == torch.float32:
                return not operators.has_kernel_for(program.steps[value.of.step])
    return False
