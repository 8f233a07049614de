"""`assert_calibrated`, which records one call of a reference and judges a result against it, all in this process."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map

from goldenstore.errors import GoldenError, UsageError
from goldenstore.execution.executor import as_tensor
from goldenstore.execution.observation import Observation
from goldenstore.execution.trees import leaves
from goldenstore.model.case import Blob, Case
from goldenstore.recorders.calibration.outside.results import as_tensor_if_array
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.verdict.judge import Judge, Verdict
from goldenstore.verdict.judging import Judging

_OP = "reference"


def assert_calibrated(actual: Any, reference: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Asserts that `actual` differs from `reference(*args, **kwargs)` by no more than rounding explains.

    There is no tolerance to choose: it is worked out for each element from the reference's own arithmetic, as in
    `golden replay`.

    Args:
        actual: What your kernel returned: a tensor on any device or a NumPy array, or a tuple or list of them.
        reference: A function that computes the same with torch or NumPy on the CPU. It must not write to its
            arguments.
        *args: The arguments, as they were before your kernel ran. The reference gets host copies of the tensors, in
            their own dtypes.
        **kwargs: The keyword arguments, which are treated in the same way.

    Raises:
        AssertionError: The result is wrong. The message says where, and by how much.
        GoldenError: The check is inconclusive, since a result twice as large would pass too or no value is judged. Or
            the reference writes to an argument, or computes outside torch in a way that cannot be judged.

    Example:
        x = torch.randn(64, 1000, dtype=torch.float16)
        goldenstore.assert_calibrated(x.float().softmax(-1).half(), torch.softmax, x, dim=-1)
    """
    __tracebackhide__ = True  # pytest then shows the caller's line, and not this function.
    verdict = _verdict(actual, reference, args, kwargs)
    if verdict.status == "failed":
        raise AssertionError(verdict.reason)
    if verdict.status == "inconclusive":
        raise GoldenError(f"inconclusive: {verdict.doubt}")


def _verdict(actual: Any, reference: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Verdict:
    builder = ProgramBuilder()
    builder.step(_OP, *tree_map(_on_host, (list(args), dict(kwargs))))
    blobs: list[Blob] = []
    draft = Draft(Case(_OP, _OP, (builder.finish(blobs),)), blobs, {_OP: reference})
    with torch.random.fork_rng(devices=[]):  # Recording reseeds torch, so restore the caller's state.
        case, recorded = record_draft(draft, for_bundle=False)
    (program,) = case.programs
    if program.writes:
        raise UsageError("the reference writes to an argument; give one that returns its result")
    seen = Observation(results={0: [_on_host(as_tensor(as_tensor_if_array(leaf))) for leaf in leaves(actual)]})
    return Judge(Judging()).verdict(case, program, recorded, seen)


def _on_host(value: Any) -> Any:
    return value.detach().cpu() if isinstance(value, torch.Tensor) else value
