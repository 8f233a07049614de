"""Turns one test method's comparisons and expected errors into cases."""

import contextlib
import functools
import linecache
import re
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.execution.executor import is_expected_error
from goldenstore.execution.tensors import store, torch_dtype
from goldenstore.model.arguments import Input
from goldenstore.model.case import Blob, Case, Program, Requirements
from goldenstore.model.expectation import AsStated, Exact, Raises, Rule, Stated, Stored, Value
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.device_arguments import HOST
from goldenstore.recorders.sources.torch_npu_tests import roles
from goldenstore.recorders.sources.torch_npu_tests.findings import (
    DISCARDED,
    NO_EXPECTATION,
    NO_REFERENCE,
    SHAPE_ONLY,
    Found,
)
from goldenstore.recorders.sources.torch_npu_tests.graph import Made, Node, Use, history
from goldenstore.recorders.sources.torch_npu_tests.protocols import Traced
from goldenstore.recorders.sources.torch_npu_tests.reading import Discarded
from goldenstore.recorders.sources.torch_npu_tests.slicing import cut, without_trimmings
from goldenstore.recorders.sources.torch_npu_tests.tracer import Tracer
from goldenstore.recorders.sources.torch_npu_tests.values import GUESSED, Anything, Downloaded, Unknown
from goldenstore.verdict.calibrated.stated import judge_stated

_MOST_UNCOMPARED = 16
_NEGATED = re.compile(r"assertFalse\(|assert not |assertTrue\(not ")


class Enough(BaseException):
    """Stops a test that has given as many cases as were asked for. No `except Exception` in the test can catch it."""


@dataclass
class Method:
    """What is known of a test method before it runs."""

    id: str
    file: str
    name: str
    requires: Requirements = field(default_factory=Requirements)
    tags: tuple[str, ...] = ()
    notes: dict[str, str] = field(default_factory=dict)
    discarded: Sequence[Discarded] = ()
    """The statements of its file that throw a comparison away."""


@dataclass(frozen=True)
class Tolerance:
    """The tolerance that a test's comparison states. With `same_dtype`, it also requires equal dtypes."""

    prec: float | None = None
    prec16: float | None = None
    rtol: float = 0.0
    atol: float | None = None
    same_dtype: bool = False


@dataclass
class Refusal:
    """An `assertRaises` block: the error that it expects, the device calls made in it, and what the CPU raised."""

    raises: Raises
    nodes: list[Node] = field(default_factory=list)
    error: Exception | None = None
    line: str = ""


class Collector:
    """Listens to the tracer and to the assertions of one test, and passes each case that it finds to `emit`.

    `path` is the test file. If the test compares nothing, `finish` makes cases of the calls that it seems to be about.
    """

    def __init__(self, tracer: Tracer, method: Method, path: str, emit: Callable[[Found | Result], None]) -> None:
        self.method = method
        self.cases = 0
        self.most: int | None = None
        self.reason = ""
        """The likeliest cause, should the test give no case."""
        self._tracer = tracer
        self._path = path
        self._emit = emit
        self._count = 0
        self._uncompared: list[Node] = []
        self._described: dict[Use, dict[str, Any]] = {}
        self._guessed = False
        self._best = (0, 0)
        self._open: Refusal | None = None
        self._closed: Refusal | None = None

    @property
    def expects_error(self) -> bool:
        return self._open is not None

    def called(self, node: Node, error: Exception | None) -> None:
        if node.on_host:
            return
        if self._open:
            self._open.nodes.append(node)
            self._open.error = error if node.refused else None
            return
        if node.unknown and not self.reason:
            self.reason = f"no result is compared with known values, and {node.unknown}"
        standing = self._standing(node)
        if standing > self._best:
            self._best, self._uncompared = standing, []
        if standing == self._best > (0, 0) and not self._count and len(self._uncompared) < _MOST_UNCOMPARED:
            self._uncompared.append(node)

    def described(self, result: Traced, claim: Any) -> None:
        self._guessed |= claim is GUESSED
        if self._count or (result.use not in self._described and len(self._described) >= _MOST_UNCOMPARED):
            return
        if isinstance(claim, torch.dtype):
            self._described.setdefault(result.use, {})["dtype"] = claim
        elif isinstance(claim, tuple | list) and all(isinstance(size, int) for size in claim):
            self._described.setdefault(result.use, {})["shape"] = tuple(claim)

    def torch_comparison(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if len(args) < 2 or _NEGATED.search(linecache.getline(self._path, self._line())):
            return False
        if name == "equal":
            return self.compare(args[0], args[1], Tolerance(atol=0.0))
        given = {"rtol": 1e-5, "atol": 1e-8, **dict(zip(("rtol", "atol"), args[2:], strict=False)), **kwargs}
        return self.compare(args[0], args[1], Tolerance(rtol=given["rtol"], atol=given["atol"]))

    def compare(self, first: Any, second: Any, tolerance: Tolerance) -> bool:
        """Makes a case of each pair in which one side came from the device, and says whether there was any."""
        with torch._C.DisableTorchFunction():
            return self._compare(first, second, tolerance)

    def _compare(self, first: Any, second: Any, tolerance: Tolerance) -> bool:
        first, second = _unlisted(first), _unlisted(second)
        if isinstance(first, Anything) or isinstance(second, Anything):
            return bool(first == second)
        sides = [
            side.tensor if isinstance(side, Downloaded) and side.tensor is not None else side
            for side in (first, second)
        ]
        lists = [side for side in sides if isinstance(side, list | tuple)]
        if len(lists) == 2 or (lists and not all(isinstance(x, Number | list) for x in lists[0])):
            if not all(isinstance(side, list | tuple | Unknown | Tensor | np.ndarray) for side in sides):
                return False
            count = min(map(len, lists))
            return any([self._compare(first[n], second[n], tolerance) for n in range(count)])  # noqa: C419
        uses = [self._use(side) for side in sides]
        ranks = [self._rank(side, use) for side, use in zip(sides, uses, strict=True)]
        # Tests put the CPU's result first.
        ours = int(ranks[1] >= ranks[0])
        use, actual, expected = uses[ours], sides[ours], sides[1 - ours]
        if use is None or not ranks[ours][0]:
            return False
        if isinstance(expected, Unknown):
            self.reason = f"two device results are compared, and {expected.reason}"
        elif isinstance(expected, Tensor | np.ndarray | np.generic | Number | list | tuple):
            self._attempt(lambda: self._compared(use, actual, expected, tolerance, ours == 1))
        return True

    def _use(self, side: Any) -> Use | None:
        if isinstance(side, Unknown):
            return side.use
        return self._tracer.ledger.use(side) if isinstance(side, Tensor) and self._tracer.ledger.memory(side) else None

    def _rank(self, side: Any, use: Use | None) -> tuple[bool, bool, tuple[int, int], int]:
        """A sort key that tells which side of a comparison is under test: the higher one.

        The other is the expectation.
        """
        nodes = [node for node in history([use] if use else []) if not node.on_host]
        # An operator that was merely near the expectation's inputs is further back than one that wrote the result.
        best = max(nodes, key=self._standing, default=None)
        standing = self._standing(best) if best else (0, 0)
        distance = sum(node.number > best.number for node in nodes) if best and best.unknown else 0
        return bool(nodes), isinstance(side, Unknown), standing, -distance

    def _standing(self, node: Node) -> tuple[int, int]:
        return (0, 0) if node.on_host else roles.standing(node.op, self.method.file, self.method.name)

    def _compared(self, use: Use, actual: Any, given: Any, tolerance: Tolerance, is_second: bool) -> Found:
        """The case for one comparison, of the device's result `actual` with the test's expectation `given`."""
        expected = _as_tensor(given, actual)
        known = not any(node.unknown for node in history([use]))
        if isinstance(actual, Unknown) and not isinstance(given, Tensor | np.ndarray) and expected.dim() == 0:
            raise Unsupported(f"a result of unknown shape is compared with a number, and {actual.reason}")
        if isinstance(actual, Tensor) and not tolerance.same_dtype and expected.numel() != actual.numel():
            with contextlib.suppress(RuntimeError):  # Then the test and the reference disagree.
                expected = expected.expand(actual.shape)
        blobs: list[Blob] = []
        relative = is_second and tolerance.rtol > 0
        stated = Stated(
            store(expected, blobs), tolerance.prec, tolerance.prec16, tolerance.atol, tolerance.rtol, relative
        )
        if not known:
            same_dtype = tolerance.same_dtype and not self._guessed
            return self._unreferenced(use, same_dtype, stated.expected, AsStated(), stated, blobs)
        use = without_trimmings(use, lambda node: self._standing(node) > (0, 0))
        nodes = history([use])
        builder, target = cut(nodes, use)
        held = not judge_stated(actual, stated, blobs).problem
        return Found(self._case(nodes, builder.finish(blobs)), blobs, target, stated, held)

    def _unreferenced(
        self, use: Use, same_dtype: bool, expected: Stored, rule: Rule, stated: Stated | None, blobs: list[Blob]
    ) -> Found:
        """A case for a result that the CPU cannot compute, so that the test's expectation is the only one."""
        if not same_dtype:  # The test has not said what dtype the result has, so any will do.
            use = Use(Made(Node(roles.TO, (use, HOST), {"dtype": torch_dtype(expected.dtype)}, on_host=True), 0))
        nodes = history([use])
        builder, target = cut(nodes, use)
        assert target is not None
        builder.checks.append(Value("output", target, expected.dtype, expected, rule, stated))
        # Nothing says which arguments the operator writes to.
        program = builder.finish(blobs)
        program = replace(program, writes=tuple(range(len(program.views))))
        tags = (NO_REFERENCE,) if stated else (NO_REFERENCE, SHAPE_ONLY)
        case = self._case(nodes, program, *tags, npu_only=any(node.refused for node in nodes))
        lack = next(node.unknown for node in nodes if node.unknown)
        return Found(replace(case, notes={**case.notes, "reference": lack}), blobs)

    def _shaped(self, use: Use, shape: tuple[int, ...], dtype: torch.dtype | None = None) -> Found:
        """A case that checks only the shape, and perhaps the dtype, that the test claimed for an unknown result."""
        blobs: list[Blob] = []
        zeros = store(torch.zeros(shape, dtype=dtype or torch.float32), blobs)
        rule = Exact(unspecified=store(torch.ones(shape, dtype=torch.bool), blobs))
        return self._unreferenced(use, dtype is not None, zeros, rule, None, blobs)

    def expect_error(self, raises: Raises) -> Refusal:
        self._flush()
        self._open = Refusal(raises, line=f"{self.method.file}.py:{self._line()}")
        return self._open

    def end_expected_error(self) -> bool:
        """Ends an `assertRaises` block, and returns whether it called the device.

        Its case is made later, because the test may go on to check the error's message.
        """
        refusal, self._open = self._open, None
        if refusal and refusal.error is None:
            refusal.nodes = [node for node in refusal.nodes if self._standing(node) > (0, 0)] or refusal.nodes[-1:]
        self._closed = refusal if refusal and refusal.nodes else None
        return self._closed is not None

    def _flush(self) -> None:
        refusal, self._closed = self._closed, None
        if refusal:
            self._attempt(lambda: self._refused(refusal))

    def _refused(self, refusal: Refusal) -> Found:
        nodes = history([], refusal.nodes[-1:] if refusal.error else refusal.nodes)
        builder, _ = cut(nodes, None)
        builder.raises = refusal.raises
        blobs: list[Blob] = []
        program = builder.finish(blobs)
        confirmed = refusal.error is not None and is_expected_error(refusal.error, refusal.raises)
        if not confirmed:  # The device may write to any of them before the step that it refuses.
            earlier = [use for step in program.steps[:-1] for use in step.references()]
            program = replace(program, writes=tuple({use.view for use in earlier if isinstance(use, Input)}))
        case = self._case(nodes, program, npu_only=not confirmed)
        return Found(replace(case, notes={**case.notes, "test": refusal.line}), blobs)

    def finish(self, completed: bool) -> None:
        """Ends the test.

        If it gave no case, makes cases of the shapes that it checked and the calls that it is about.
        """
        self._flush()
        if self.cases or not (completed or self._best[0] > 1):
            return
        shaped = {use: claims for use, claims in self._described.items() if "shape" in claims}
        for use, claims in shaped.items():
            self._attempt(functools.partial(self._shaped, use, **claims))
        for node in self._uncompared:
            nodes = history([], [node])
            # If the test also calls an operator with no reference, keep only calls that it is named after. The others
            # probably just prepare inputs.
            if not any(one.unknown for one in nodes) and (self._best[1] or not self.reason):
                self._attempt(functools.partial(self._called, nodes))

    def _called(self, nodes: list[Node]) -> Found:
        blobs: list[Blob] = []
        return Found(self._case(nodes, cut(nodes, None).builder.finish(blobs), NO_EXPECTATION), blobs)

    def _case(self, nodes: Sequence[Node], program: Program, *tags: str, npu_only: bool = False) -> Case:
        subject = max(reversed(nodes), key=lambda node: (self._standing(node), not node.on_host))
        method, line = self.method, self._line()
        requires = replace(method.requires, devices=("npu",)) if npu_only else method.requires
        notes = method.notes | ({"test": f"{method.file}.py:{line}"} if line else {})
        if not program.raises and (discarded := self._discarded_lines()):
            tags = (*tags, DISCARDED)
            notes["discarded"] = ", ".join(f"{method.file}.py:{number}" for number in discarded)
        return Case(
            f"{method.id}[{self._count}]",
            subject.op,
            (program,),
            (*method.tags, *tags),
            requires,
            subject.settings,
            notes,
        )

    def _discarded_lines(self) -> list[int]:
        """The line of the running comparison, if the test throws its result away.

        Once the test has ended, the lines of all such comparisons in it, since none of them gave a case.
        """
        running, discarded = self._lines(), self.method.discarded
        if running:
            return sorted({one.lines.start for one in discarded if any(line in one.lines for line in running)})
        return sorted({one.lines.start for one in discarded if one.function == self.method.name.partition("[")[0]})

    def _attempt(self, make: Callable[[], Found]) -> None:
        self._stop_if_enough()  # A test goes on after a subtest has been stopped.
        try:
            self._emit(make())
            self.cases += 1
        except (Unsupported, MemoryError) as error:
            self._emit(Result(f"{self.method.id}[{self._count}]", "", "skipped", str(error) or "not enough memory"))
        self._count += 1
        self._stop_if_enough()

    def _stop_if_enough(self) -> None:
        if self.most is not None and self._count >= self.most:
            raise Enough

    @property
    def reported(self) -> bool:
        return self._count > 0

    def _line(self) -> int:
        """The innermost line of the test file that is running."""
        return next(iter(self._lines()), 0)

    def _lines(self) -> list[int]:
        return [line for frame, line in traceback.walk_stack(None) if frame.f_code.co_filename == self._path]


def _unlisted(side: Any) -> Any:
    return side[0] if isinstance(side, list | tuple) and len(side) == 1 and isinstance(side[0], Anything) else side


def _as_tensor(expected: Any, actual: Any) -> Tensor:
    if isinstance(expected, Tensor):
        return expected.detach()
    if not isinstance(expected, np.ndarray | np.generic):
        return torch.tensor(expected, dtype=actual.dtype if isinstance(actual, Tensor) else None)
    try:
        return torch.as_tensor(np.array(expected, order="C"))
    except TypeError as error:
        raise Unsupported(f"an expectation of NumPy's {expected.dtype} cannot be stored") from error
