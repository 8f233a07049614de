"""`assert_kernel`, which records a call and its edge cases, replays them on a kernel and shrinks a failure.

All of it happens in the caller's process, because the two functions may be closures that no worker could load.
"""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from goldenstore.api.example_call import CASE_ID, OP, ExampleCall
from goldenstore.errors import GoldenError, UsageError
from goldenstore.execution.operators import Operators
from goldenstore.model.case import Recording
from goldenstore.model.edge_families import families_of, split_edge_id
from goldenstore.model.result import BAD_STATUSES, Report, Result, why_no_verdict
from goldenstore.model.soc import chip_family
from goldenstore.recorders.drafting.draft import Draft, Plan, SourceOptions
from goldenstore.recorders.drafting.intermediates import INTERMEDIATES_NOTE
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.base import TorchDevice
from goldenstore.replay.runner import CaseRunner
from goldenstore.replay.watching.watch import watched
from goldenstore.reports.case_text import case_lines
from goldenstore.triage.shrink.reference import Reference
from goldenstore.triage.shrink.search import Search
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging

_MOST_LISTED = 10


def assert_kernel(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    grad: bool = False,
    edges: bool | Mapping[str, Any] = True,
    contract: Mapping[str, Any] | None = None,
    intermediates: str | None = None,
    seed: int = 0,
    shrink_seconds: float = 30.0,
) -> None:
    """Asserts that `kernel` agrees with `reference` on an example call, and on the edge cases that derive from it.

    Each case gets all the checks of `golden replay`. The example's own tensors are never changed.

    Args:
        kernel: The function under test. It gets its tensors on the device that the example's are on.
        reference: A function with the same signature that computes the same with torch or NumPy on the CPU.
        args: The example's positional arguments, as a list or tuple.
        kwargs: Its keyword arguments.
        grad: Also checks the gradients of the tensors that have `requires_grad` or, if none has, of all floating ones.
        edges: False checks the example alone. `{"skip": ["empty", "layouts"]}` leaves out those families.
        contract: The calls that the kernel takes, in a suite's words, such as
            `{"dims": {"d": {"multiple_of": 8}}, "args": [[None, "$d"], ["$d"]]}`.
        intermediates: `"float32"` holds a 16-bit kernel to computing in float32 and rounding once.
        seed: Seeds the data of the edge cases and the upstream gradients.
        shrink_seconds: How long to search for a smaller case once one has failed.

    Raises:
        AssertionError: A case failed. The message shows the smallest one that was found, and lists the others.
        GoldenError: An argument or the contract cannot be used, the reference raised, or every case was skipped or
            inconclusive.

    Example:
        x = torch.randn(4, 33, dtype=torch.float16)
        goldenstore.assert_kernel(lambda x: x.float().softmax(-1).to(x.dtype), lambda x: x.softmax(-1), [x])
    """
    __tracebackhide__ = True  # pytest then shows the caller's line, and not this function.
    if not isinstance(args, list | tuple):
        raise UsageError(f"args is a list or tuple of the call's arguments, such as [x], not a {type(args).__name__}")
    if intermediates not in (None, "float32"):
        raise UsageError(f"intermediates is 'float32' or None, not {intermediates!r}")
    example = ExampleCall(args, kwargs or {})
    # What the contract says of edge cases holds unless the argument says something too.
    written = {"edges": edges, **(contract or {})} if edges is True else {**(contract or {}), "edges": edges}
    notes = {INTERMEDIATES_NOTE: intermediates} if intermediates else {}
    with _undisturbed_caller():
        draft = example.draft(reference, grad, written, notes, seed)
        runner = _runner(kernel, example.device)
        results, smallest = _replay_all(draft, runner, RecordOptions(SourceOptions(seed), edges=bool(written["edges"])))
        if smallest is None:
            if reason := why_no_verdict(Report("replay", results)):
                raise GoldenError(reason)
            return
        recording, failure = smallest
        if runner.trusted and shrink_seconds > 0:
            recording, failure = _shrunk(recording, failure, draft, runner, shrink_seconds)
        message = "\n".join(_failure_lines(recording, failure, results))
    raise AssertionError(message)


@contextlib.contextmanager
def _undisturbed_caller() -> Iterator[None]:
    """Keeps the caller's random state, and spares it torch's warnings about calls that it did not write."""
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


class _CallersDevice(TorchDevice):
    """A device that the caller has set up already. Its settings are left as they are."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(DeviceSpec(device.type))
        self.device = device

    def synchronize(self) -> None:
        if self.device.type in ("npu", "cuda"):  # On any other, an error surfaces when the outputs are fetched.
            getattr(torch, self.device.type).synchronize(self.device)


def _runner(kernel: Callable[..., Any], device: torch.device) -> CaseRunner:
    soc = chip_family(getattr(torch, device.type).get_device_name(device.index)) if device.type == "npu" else None
    return CaseRunner(_CallersDevice(device), Operators({OP: watched(kernel)}), Judge(Judging(soc=soc)))


def _replay_all(
    draft: Draft, runner: CaseRunner, options: RecordOptions
) -> tuple[list[Result], tuple[Recording, Result] | None]:
    """Returns every result, and the bad case to show: the example if that is bad, and otherwise the smallest."""
    results, shown, shown_size = [], None, math.inf
    for outcome in record_plan(Plan(CASE_ID, OP, lambda: [draft]), options):
        if isinstance(outcome, Result):
            if outcome.status == "error" or outcome.id == CASE_ID:
                raise GoldenError(f"{outcome.id} cannot be checked: {outcome.reason}\n{outcome.traceback}".strip())
            continue
        results.append(result := runner.run(outcome))
        # An empty case is the smallest of all, but says least about a kernel that is wrong on others too.
        is_empty = any(0 in view.shape for view in outcome.case.programs[0].views)
        size = -1 if result.id == CASE_ID else 1e18 if is_empty else outcome.case.nbytes
        if result.status in BAD_STATUSES and size < shown_size:
            shown, shown_size = (outcome, result), size
        # If the example itself is wrong, its edge cases would only repeat that. A faulted device can run no more.
        if shown_size < 0 or not runner.trusted:
            break
    return results, shown


def _shrunk(
    recording: Recording, failure: Result, draft: Draft, runner: CaseRunner, seconds: float
) -> tuple[Recording, Result]:
    try:
        search = Search(recording, failure, runner.run, Reference(recording, draft.references).ask)
    except UsageError:  # The reference fails its own case, as a random one may, so no candidate could be trusted.
        return recording, failure
    search.run(seconds)
    return search.smallest, search.result


def _failure_lines(recording: Recording, failure: Result, results: Sequence[Result]) -> Iterator[str]:
    bad = [result for result in results if result.status in BAD_STATUSES]
    yield f"the kernel is wrong in {len(bad):,} of {len(results):,} cases. The smallest failure that was found:"
    yield f"  {failure.status}: {failure.reason}"
    if "raised_at" in failure.notes:
        yield f"  raised at {failure.notes['raised_at']}"
    yield from (f"  {line}" for line in case_lines(recording))
    yield "The cases that failed, before shrinking:"
    for result in bad[:_MOST_LISTED]:
        yield f"  {result.id}  {', '.join(result.inputs)}: {result.short_reason()[:120]}"
    if len(bad) > _MOST_LISTED:
        yield f"  and {len(bad) - _MOST_LISTED:,} more"
    # Wrong values are a fault on any input, but an error may be a refusal that the contract should state.
    refused = _families([result for result in bad if result.status == "error"])
    refused -= _families([result for result in results if result.status != "error"])
    if refused:
        yield f"If the kernel is meant to refuse these families, pass edges={{'skip': {sorted(refused)}}}"


def _families(results: Sequence[Result]) -> set[str]:
    labels = (parts[1] for parts in (split_edge_id(result.id) for result in results) if parts)
    return {family for label in labels for family in families_of(label)}
