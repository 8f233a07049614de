"""Runs the CPU reference on shrinking's candidates. It does so in a worker, since unfit sizes crash some references."""

import contextlib
import functools
import io
import pickle
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeVar

import torch

from goldenstore.errors import GoldenError, Unsupported
from goldenstore.execution.allow_list import Forbidden, Operator
from goldenstore.execution.executor import run_ranks
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import dtype_name, from_blob, to_blob
from goldenstore.execution.user_code import load_function
from goldenstore.model.case import Blob, Case, Recording
from goldenstore.recorders.calibration.rules.tags import INACCURATE_TAG
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.record_case import record_draft, reference_operators
from goldenstore.recorders.edges.slots import Sizes
from goldenstore.recorders.edges.variants import Parent, Variant
from goldenstore.recorders.pipeline.reference_worker import Work, reference_pool
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.cpu import CpuDevice
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from goldenstore.workers import Sent

Answer = TypeVar("Answer")

REMEDY = "give the function that it was recorded with as --reference FILE.py:FUNC"


class Ask(Protocol):
    def __call__(self, method: Callable[..., Answer], /, *args: Any) -> Answer | None:
        """Calls a method of the case's `Reference`. None if that crashed or hung."""


class Reference:
    """Answers the search's questions about one case. It lives in the worker, and is reached through `Ask`."""

    def __init__(self, recording: Recording, functions: Mapping[str, Operator]) -> None:
        self._recording, self._functions = recording, functions
        self._parent = Parent(Draft(recording.case, list(recording.blobs), functions), seed=0)

    def ask(self, method: Callable[..., Answer], /, *args: Any) -> Answer:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # What torch says of a candidate is no concern of the user's.
            return method(self, *args)

    def complaint(self) -> str:
        """Says why this reference is not the one that the case was recorded with, or gives "" if it is.

        With the wrong reference, a correct kernel would fail every candidate.
        """
        case, operators = self._recording.case, reference_operators(self._functions)
        try:
            for step in case.programs[0].steps:
                operators.for_step(step)
        except (Unsupported, Forbidden):
            return f"there is no CPU reference for {step.op} in {case.id}; {REMEDY}"
        if len(case.programs) == 1 and INACCURATE_TAG not in case.tags:
            with CpuDevice(DeviceSpec("cpu")) as device:
                result = CaseRunner(device, operators, Judge(Judging())).run(self._recording)
            if result.status in ("failed", "error") and not case.programs[0].raises:
                return f"the CPU reference does not give what {case.id} expects; {REMEDY}. ({result.reason})"
        return ""

    def resized(self, sizes: Sizes) -> Variant | None:
        return self._parent.resized(sizes)

    def accepts(self, variant: Variant) -> bool:
        return self._parent.keeps_rules(variant) and self._parent.outcome(variant) is not None

    def record(self, case: Case, blobs: list[Blob]) -> Recording | None:
        """The candidate with its expected outputs, or None if the reference rejects it."""
        try:
            return record_draft(Draft(case, blobs, self._functions))
        except Unsupported:
            return None
        except Exception:  # A reference may object with any error, so only running it alone tells whose error this is.
            if self._objects_to(case, blobs):
                return None
            raise

    def _objects_to(self, case: Case, blobs: list[Blob]) -> bool:
        if any(program.raises for program in case.programs):  # It raised another error than the expected one.
            return True
        inputs = [place(program, blobs).views for program in case.programs]
        try:
            run_ranks(case.programs, inputs, reference_operators(self._functions))
        except Exception:
            return True
        return False


@contextlib.contextmanager
def reference_worker(recording: Recording, function: str | None, options: ReplayOptions) -> Iterator[Ask]:
    """Starts a reference worker for a recorded case, and yields the function that puts questions to it.

    `function` is the `FILE.py:FUNC` of the user's own reference, if the case was recorded with one.
    """
    # Without a reference, an operator that the user's modules register is its own, as it was when recorded.
    is_registered = not function and any(step.op.startswith("torch.ops.") for step in recording.case.programs[0].steps)
    prepare = functools.partial(_prepare, recording, function)
    with reference_pool(prepare, 1, options.timeout, options.imports if is_registered else ()) as pool:

        def ask(method: Callable[..., Answer], /, *args: Any) -> Answer | None:
            replies = [event.reply for event in pool.run([_pickled((method, *args))]) if isinstance(event, Sent)]
            return pickle.loads(replies[0]) if replies else None

        yield ask


def _prepare(recording: Recording, function: str | None) -> Work[bytes]:
    functions = {recording.case.op: load_function(function)} if function else {}
    return functools.partial(_answer, Reference(recording, functions))


def _answer(reference: Reference, question: bytes) -> Iterator[bytes]:
    try:
        answer = reference.ask(*pickle.loads(question))
    except GoldenError:
        raise
    except Exception as error:  # Left to end the worker, it would count as a candidate that crashes the reference.
        raise GoldenError(f"shrinking stopped on an unexpected error:\n{traceback.format_exc()}") from error
    yield _pickled(answer)


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        """Pickles a tensor as raw bytes, because torch cannot unpickle tensors of its newer dtypes."""
        if isinstance(item, torch.Tensor):
            return from_blob, (to_blob(item), dtype_name(item.dtype), tuple(item.shape))
        return NotImplemented


def _pickled(content: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(content)
    return file.getvalue()
