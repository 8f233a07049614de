"""Writes the module calls of a program to a bundle, one outermost call at a time."""

import contextlib
import functools
import pickle
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from goldenstore.bundle import BundleWriter
from goldenstore.bundle.packing import PackedCase, pack_case
from goldenstore.errors import UsageError
from goldenstore.files.sizes import format_size
from goldenstore.model.case import Recording
from goldenstore.model.module_call import Weight
from goldenstore.model.result import Result
from goldenstore.modules.interception import Arguments, Paths, handled_by, run
from goldenstore.modules.recording.cases import CaseMaker, assign_weights, fingerprints
from goldenstore.modules.recording.observer import Call, Observer
from goldenstore.modules.recording.spill import Spill


class Recorder:
    """Records until the cases pass `max_bytes` or the weights change. Each later step is reported as skipped.

    A step's tensors and cases wait in temporary files in `folder`.
    """

    def __init__(self, writer: BundleWriter, name: str, max_bytes: int, folder: Path) -> None:
        self.results: list[Result] = []
        self._writer, self._name, self._max_bytes = writer, name, max_bytes
        self._paths, self._folder, self._spill = Paths(), folder, Spill(folder)
        self._maker = CaseMaker(name, self._paths, self._spill)
        self._reached: dict[int, Call] = {}
        """By step, the outermost calls that the running backward pass has reached."""
        self._observer = Observer(self._paths, self._spill, lambda root: self._reached.update({root.step: root}))
        self._weights: dict[int, Weight] = {}
        self._differentiated: set[int] = set()
        self._steps = self._bytes = 0
        self._stopped_by = ""
        self.has_whole_steps = False
        """Whether the bundle is worth keeping: it has a step, and none of which only a part was written."""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with handled_by(self._outermost), self._after("backward"), self._after("grad"):
            yield

    @contextlib.contextmanager
    def _after(self, name: str) -> Iterator[None]:
        """Has a function of `torch.autograd` record the gradients as it returns, before any weight is updated."""
        original = getattr(torch.autograd, name)

        @functools.wraps(original)
        def recording(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if torch._C._current_graph_task_id() == -1:
                reached, self._reached = self._reached, {}
                for step in sorted(reached.keys() - self._differentiated, reverse=True):
                    self._differentiated.add(step)
                    self._write(self._maker.backward(reached[step]))
            return result

        setattr(torch.autograd, name, recording)
        try:
            yield
        finally:
            setattr(torch.autograd, name, original)

    def _outermost(self, module: Module, arguments: Arguments) -> Any:
        step, self._steps = self._steps, self._steps + 1
        self._stopped_by = self._stopped_by or self._why_to_stop(module)
        if self._stopped_by:
            self.results.append(Result(f"{self._name}/step{step}", type(module).__name__, "skipped", self._stopped_by))
            with handled_by(None):
                return run(module, arguments)
        if (model := self._paths.learn(module)) is not None:
            if elsewhere := next((x.device for x in model.parameters() if not x.is_cpu), None):
                raise UsageError(
                    f"modules are recorded on the CPU, but this model is on {elsewhere}; leave it on the CPU"
                )
            self._observer.note_constants(model)
            self._weights |= fingerprints(model)
        result, root = self._observer.observe(module, arguments, step)
        assign_weights(root, self._weights)
        self._write(self._maker.forward(root))
        return result

    def _why_to_stop(self, module: Module) -> str:
        if self._bytes > self._max_bytes:
            return f"the steps before it fill --max-bytes {format_size(self._max_bytes)}"
        now = fingerprints(module) if self._paths.of(module) is not None else {}
        if any(not x.is_buffer and x != self._weights.get(place) for place, x in now.items()):
            return "the weights have changed since the first step, and a port's would not change to the same bits"
        return ""

    def _write(self, outcomes: Iterable[Recording | Result]) -> None:
        """Does the work that `outcomes` stands for, and adds its cases to the bundle."""
        # The whole step is packed first, so that an interruption of its analysis leaves no part of it in the bundle.
        with tempfile.TemporaryFile(dir=self._folder) as packed:
            count = 0
            with _apart_from_the_program():
                for outcome in outcomes:
                    pickle.dump(pack_case(outcome) if isinstance(outcome, Recording) else outcome, packed)
                    self._spill.release()
                    count += 1
            packed.seek(0)
            self.has_whole_steps = False
            for _ in range(count):
                self.results.append(self._added(pickle.load(packed)))
            self.has_whole_steps = True

    def _added(self, outcome: PackedCase | Result) -> Result:
        if isinstance(outcome, Result):
            return outcome
        self._writer.add_packed(outcome)
        self._bytes += outcome.entry.bytes
        return Result(outcome.entry.id, outcome.entry.op, "recorded", "", outcome.entry.tags)


@contextlib.contextmanager
def _apart_from_the_program() -> Iterator[None]:
    """Lets modules be run again out of the program's sight, and outside its modes."""
    with (
        handled_by(None),
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # The program has given its warnings once already.
        yield
