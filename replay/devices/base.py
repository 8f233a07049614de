"""The base class of the devices that torch drives: it places the inputs, runs the steps and fetches the outputs."""

import contextlib
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import Forbidden, Operator, find_operator
from goldenstore.execution.error_text import describe_error
from goldenstore.execution.executor import Run, as_tensor, is_expected_error, missing_kernel, run_program
from goldenstore.execution.memory import is_out_of_memory, memory_skip
from goldenstore.execution.observation import Observation
from goldenstore.execution.operators import Operators
from goldenstore.execution.placement import DIRTY_BYTE, HOST, FormatCast, Placed, place, whole_views
from goldenstore.execution.tensors import to_blob
from goldenstore.execution.trees import leaves
from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import Blob, Case, Program, Requirements
from goldenstore.model.dtypes import tensor_bytes
from goldenstore.model.expectation import SameBits, SameTensor
from goldenstore.replay.devices import DeviceSpec, NotOnDevice
from goldenstore.replay.devices.requirements import unmet_requirement
from goldenstore.replay.devices.schemas import lacking_argument

_WARM_UP_RUNS, _TIMED_RUNS = 2, 9
_SLOW_SECONDS = 0.1
_RECYCLED_HOST_BYTES = 32 << 20
_NO_SIGNATURE = re.compile(r"(\w+)\(\) (?:received an invalid combination of|got an unexpected keyword) argument")


def program_bytes(program: Program) -> int:
    """The memory that a program's inputs and outputs take on a device."""
    inputs = sum(tensor_bytes(buffer.dtype, [buffer.length]) for buffer in program.buffers)
    return inputs + sum(tensor_bytes(value.dtype, value.expected.shape) for value in program.values())


class TorchDevice:
    """Implements `Device` with torch. Subclasses set `device` in `acquire`, and override the hooks that they need."""

    device: torch.device
    format_cast: FormatCast | None = None
    ailment = ""
    """Why the last health check failed. Empty if it passed."""

    def __init__(self, spec: DeviceSpec) -> None:
        self.spec = spec

    def __enter__(self) -> "TorchDevice":
        self.acquire()
        return self

    def __exit__(self, *exception: Any) -> None:
        """Does nothing, since the device is released when the worker process ends."""

    def acquire(self) -> None:
        """Raises `DeviceError`, with the remedy, if the device cannot be used. Runs no kernel."""
        raise NotImplementedError

    def synchronize(self) -> None:
        """Waits for the device, and raises any asynchronous error."""

    @contextlib.contextmanager
    def configured(self, case: Case, observation: Observation) -> Iterator[None]:
        """Applies a case's settings for one run, and notes in `observation` how the device will round and overflow.

        It may raise `NotOnDevice` when the run ends.
        """
        yield

    def is_fault(self, error: BaseException) -> bool:
        """Whether an error that an operator call raised leaves the device untrustworthy."""
        return False

    def lack(self, error: BaseException) -> str | None:
        """If an error from the device's own operator means that it lacks an operator, overload or dtype, says which."""
        # The case was recorded without this error, so the overload must come from a later torch. Functions such as
        # `torch.mm` have signatures of their own, which no schema describes, so only their words can tell.
        if isinstance(error, TypeError) and (refused := _NO_SIGNATURE.match(str(error))):
            return f"torch {torch.__version__} lacks this form of {refused[1]}"
        return missing_kernel(error)

    def skip_if_lacking(self, error: BaseException, program: Program, stock: bool) -> None:
        """Raises `Unsupported` if an error shows that the host cannot run the program.

        `stock` is false when a user's kernel may have raised the error. What such a kernel lacks is its own fault.
        """
        if skip := memory_skip(error, program_bytes(program)):
            raise skip from error
        if stock and (lacking := self.lack(error)):
            raise Unsupported(lacking, raised=describe_error(error)) from error

    def environment(self) -> dict[str, str]:
        return {"torch": str(torch.__version__), "python": platform.python_version(), "machine": platform.machine()}

    def unmet(self, requires: Requirements) -> str | None:
        return unmet_requirement(requires, self.spec.kind, {"torch": torch.__version__})

    def operator(self, name: str) -> Operator:
        return find_operator(name)

    def healthy(self) -> bool:
        try:
            numbers = torch.tensor([1.0, 2.0, 3.0]).to(self.device)
            doubled = numbers + numbers
            self.synchronize()
            sums = doubled.cpu().tolist()
            self.ailment = "" if sums == [2.0, 4.0, 6.0] else f"[1, 2, 3] + [1, 2, 3] gave {sums}"
        except Exception as error:  # A broken device may raise anything.
            self.ailment = describe_error(error)
        return not self.ailment

    def execute(self, case: Case, program: Program, blobs: Sequence[Blob], operators: Operators) -> Observation:
        if program.raises and not operators.keeps_errors:
            raise Unsupported("a compiler words errors in its own way")
        for step in program.steps:
            operators.for_step(step)  # A missing operator is a skip, even where an error is expected.
        observation = Observation()
        stock = True  # No user's kernel has run until the inputs are in place.
        try:
            with self.configured(case, observation):
                placed = self.place(program, blobs)
                self.dirty_free_memory(program)
                stock = not any(map(operators.has_kernel_for, program.steps))
                self._observe(program, placed, operators, observation)
        except (RuntimeError, TypeError, MemoryError) as error:
            # Errors of the steps are observed, so this one came from moving tensors and is never the expected one.
            self.skip_if_lacking(error, program, stock)
            raise
        if observation.error and not observation.faulted:
            self.screen_error(observation.error, program, operators)
        return observation

    def screen_error(self, error: BaseException, program: Program, operators: Operators) -> None:
        """Raises if an operator's error reflects a limit of the host, so that it cannot pass for the expected error."""
        raises = program.raises
        if raises and (raises.match or isinstance(error, TypeError)) and is_expected_error(error, raises):
            return
        own_steps = [step for step in program.steps if not operators.has_kernel_for(step)]
        for step in own_steps:
            if step.op not in operators.references and (lacking := lacking_argument(step)):
                raise Unsupported(lacking, raised=describe_error(error)) from error
        self.skip_if_lacking(error, program, stock=len(own_steps) == len(program.steps))
        if raises and is_out_of_memory(error):
            raise error

    def measure(self, case: Case, program: Program, blobs: Sequence[Blob], operators: Operators) -> float:
        with self.configured(case, Observation()):
            views = self.place(program, blobs).views
            times = [
                self.timed(lambda: run_program(program, views, operators, self.device)) for _ in range(_WARM_UP_RUNS)
            ]
            runs = _TIMED_RUNS if times[-1] < _SLOW_SECONDS else _TIMED_RUNS // 3
            return statistics.median(
                self.timed(lambda: run_program(program, views, operators, self.device)) for _ in range(runs)
            )

    def timed(self, work: Callable[[], object]) -> float:
        """The seconds that `work` takes. An accelerator's own events leave out the cost of synchronising."""
        if self.device == HOST:
            started = time.perf_counter()
            work()
            self.synchronize()
            return time.perf_counter() - started
        start, end = (getattr(torch, self.device.type).Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        self.synchronize()
        return start.elapsed_time(end) / 1000

    def _observe(self, program: Program, placed: Placed, operators: Operators, seen: Observation) -> None:
        shapes = [view.shape for view in placed.views]
        run, started = None, time.perf_counter()
        try:
            with torch.enable_grad():  # Restores the mode, which a kernel may leave off for every later case.
                run = run_program(program, placed.views, operators, self.device)
        except (Unsupported, Forbidden, NotOnDevice):
            raise
        except (Exception, SystemExit) as error:  # The operator under test may raise anything.
            seen.error, seen.faulted = error, self.is_fault(error)
        try:
            self.synchronize()
        except Exception as error:  # Each framework has its own types for an error that the device held back.
            seen.error, seen.faulted = seen.error or error, True
        seen.seconds = time.perf_counter() - started

        if seen.faulted:
            return
        if run is not None:
            self._fetch_results(program, run, seen)
        if self.device == HOST and operators.kernels:  # A kernel may reuse its output's memory before that is judged.
            seen.results = {
                step: [x if x is None else x.clone() for x in parts] for step, parts in seen.results.items()
            }
        self._fetch_buffers(program, placed, seen)
        seen.reshaped = [number for number, view in enumerate(placed.views) if view.shape != shapes[number]]

    def place(self, program: Program, blobs: Sequence[Blob]) -> Placed:
        """Builds the program's input tensors on the device."""
        return place(program, blobs, self.device, self.format_cast)

    def fetch(self, leaf: Any) -> torch.Tensor | None:
        """Copies a returned value to the host as a tensor. None if it is of a kind that is not judged."""
        tensor = as_tensor(leaf)
        if tensor is None:
            return None
        tensor = tensor.detach() if tensor.requires_grad else tensor
        return tensor if tensor.is_cpu else tensor.to(HOST)

    def same_memory(self, result: Any, given: Any) -> bool:
        """Whether an operator returned the tensor that it was given, as in-place and `out=` forms must."""
        return result is given or (
            isinstance(result, torch.Tensor)
            and (result.data_ptr(), result.shape, result.stride()) == (given.data_ptr(), given.shape, given.stride())
        )

    def _fetch_input(self, tensor: Any) -> torch.Tensor:
        return cast(torch.Tensor, self.fetch(tensor))

    def dirty_free_memory(self, program: Program) -> None:
        """Fills blocks of the outputs' sizes with a conspicuous pattern, and frees them.

        Allocators reuse what was freed last, so an output that the kernel never writes will show the pattern.
        """
        sizes = [tensor_bytes(value.dtype, value.expected.shape) for value in program.values()]
        if self.device == HOST:  # Large blocks go straight back to the system, which hands them out cleared.
            sizes = [size for size in sizes if size < _RECYCLED_HOST_BYTES]
        blocks = [torch.full((size,), DIRTY_BYTE, dtype=torch.uint8).to(self.device) for size in sizes if size]
        del blocks

    def _fetch_results(self, program: Program, run: Run, seen: Observation) -> None:
        steps = {number for number, step in enumerate(program.steps) if step.leaves is not None}
        for check in program.checks:
            if isinstance(check, SameTensor):
                result = leaves(run.results[check.result.step])[check.result.leaf or 0 :][:1]
                if result and self.same_memory(result[0], run.inputs[check.input.view]):
                    seen.same_tensors.add((check.result.step, check.result.leaf, check.input.view))
            elif isinstance(check, SameBits):
                steps.update((check.first.step, check.second.step))
            elif isinstance(check.of, Input):
                seen.written[check.of.view] = self._fetch_input(run.inputs[check.of.view])
            elif isinstance(check.of, Output):
                steps.add(check.of.step)
        for step in steps:
            seen.results[step] = list(map(self.fetch, leaves(run.results[step])))

    def _fetch_buffers(self, program: Program, placed: Placed, seen: Observation) -> None:
        """Copies back the buffers that must be wholly or partly unchanged, for the judge to check."""
        written = {program.views[view].buffer for view in program.writes}
        whole = whole_views(program) if written else {}
        for number, tensor in enumerate(placed.buffers):
            if number not in written or not (number in whole or program.buffers[number].stored_part):
                seen.buffers[number] = to_blob(self._fetch_input(tensor))
