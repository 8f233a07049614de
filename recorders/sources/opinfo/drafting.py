"""Turns the samples of an OpInfo entry into drafts: cases that have inputs, but no expected values yet."""

import functools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
import xxhash
from msgspec.structs import replace

from goldenstore.errors import Unsupported
from goldenstore.execution.executor import is_expected_error
from goldenstore.execution.tensors import torch_dtype
from goldenstore.execution.trees import found_in
from goldenstore.files import limits
from goldenstore.model.arguments import Output
from goldenstore.model.case import Blob, Case
from goldenstore.model.expectation import Raises
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.device_arguments import host_argument, on_target
from goldenstore.recorders.drafting.draft import Draft, SourceOptions
from goldenstore.recorders.drafting.dry_run import trial_results
from goldenstore.recorders.drafting.program_builder import ProgramBuilder, differentiable
from goldenstore.recorders.drafting.seeding import seed_global_streams
from goldenstore.recorders.sources.opinfo.entries import entries, operator_name, public_call
from goldenstore.recorders.sources.opinfo.invariants import INVARIANTS, invariant_program

_LEFT_OUT = {
    "torch.broadcast_shapes": "the operator runs on no device",
    **dict.fromkeys(["torch.svd_lowrank", "torch.pca_lowrank"], "the operator is a randomised approximation"),
}

_Maker = Callable[[str, Any, Any], Draft | None]


def sample_drafts(dtype: str, plan_id: str, name: str, options: SourceOptions) -> Iterator[Draft | Result]:
    """Yields up to three cases for each chosen sample: the call, the call on noncontiguous inputs, and its gradient."""
    entry = entries()[name]

    def samples(requires_grad: bool) -> list[tuple[int, Any]]:
        # `sample_inputs` would reset the seed to torch's own for every sample.
        make = functools.partial(entry.sample_inputs_func, entry, "cpu", torch_dtype(dtype), requires_grad)
        return _samples(make, plan_id, options)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        plain = samples(requires_grad=False)
        yield from _drafts(f"{plan_id}/call", entry, plain, _call)
        yield from _drafts(f"{plan_id}/noncontiguous", entry, plain, _noncontiguous)
        if entry.supports_autograd and torch_dtype(dtype) in entry.supported_backward_dtypes("cpu"):
            yield from _drafts(f"{plan_id}/grad", entry, samples(requires_grad=True), _gradient)


def error_drafts(plan_id: str, name: str, options: SourceOptions) -> Iterator[Draft | Result]:
    """Yields a case for each chosen input on which OpInfo expects the operator to raise."""
    entry = entries()[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        errors = _samples(functools.partial(entry.error_inputs_func, entry, "cpu"), plan_id, options)
        yield from _drafts(f"{plan_id}/raises", entry, errors, _error)


def _samples(make: Callable[[], Iterable[Any]], plan_id: str, options: SourceOptions) -> list[tuple[int, Any]]:
    seed_global_streams(options.seed, plan_id)
    earlier = torch.are_deterministic_algorithms_enabled()
    # Some samples are made with `torch.empty`. This fills them, or the bundle would hold whatever was in memory.
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        return _choose(make(), options.max_samples)
    finally:
        torch.use_deterministic_algorithms(earlier)


def _choose(samples: Iterable[Any], most: int) -> list[tuple[int, Any]]:
    """Picks up to `most` evenly spaced samples, and returns each with its index.

    Some entries have mostly empty or scalar samples. Those get only a fifth of the places, unless the others run out.
    """
    slight: list[tuple[int, Any]] = []
    full: list[tuple[int, Any]] = []
    for number, sample in enumerate(samples):
        given = _tensors(getattr(sample, "sample_input", sample))
        (slight if given and given[0].numel() < 2 else full).append((number, sample))
    chosen = _spread(full, most - min(most // 5, len(slight)))
    return sorted(chosen + _spread(slight, most - len(chosen)), key=lambda pair: pair[0])


def _spread(items: list[Any], most: int) -> list[Any]:
    return items if len(items) <= most else [items[(2 * at + 1) * len(items) // (2 * most)] for at in range(most)]


def _drafts(prefix: str, entry: Any, samples: list[tuple[int, Any]], make: _Maker) -> Iterator[Draft | Result]:
    for number, sample in samples:
        case_id = f"{prefix}-{number}"
        try:
            if draft := make(case_id, entry, sample):
                yield draft
        except Unsupported as lack:
            yield Result(case_id, operator_name(entry), "skipped", str(lack))


def _call(case_id: str, entry: Any, sample: Any) -> Draft:
    builder = _program(entry, sample)
    op, results = builder.steps[0].op, trial_results(builder)
    if op in INVARIANTS and all(x.numel() for x in results):
        blobs: list[Blob] = []
        return Draft(Case(case_id, op, (invariant_program(builder, results, blobs),)), blobs)
    return _draft(case_id, builder)


def _noncontiguous(case_id: str, entry: Any, sample: Any) -> Draft | None:
    before = _tensors(sample)
    if any(x.layout != torch.strided for x in before):
        return None
    sample = sample.noncontiguous()
    if all(old is new or new.numel() < 2 for old, new in zip(before, _tensors(sample), strict=True)):
        return None
    return _call(case_id, entry, sample)


def _gradient(case_id: str, entry: Any, sample: Any) -> Draft | None:
    builder = _program(entry, sample)
    if re.search(r"[a-z]_$", builder.steps[0].op):  # autograd lets nothing write to an input.
        return None
    state = torch.get_rng_state()
    outputs = differentiable(trial_results(builder))
    if not outputs:
        return None
    if builder.steps[0].op in INVARIANTS:
        raise Unsupported("the gradient depends on the signs and order that the device chooses")
    if not torch.equal(state, torch.get_rng_state()):
        raise Unsupported("the gradient depends on what the device draws at random")
    generator = torch.Generator().manual_seed(xxhash.xxh32_intdigest(f"{torch.initial_seed()}".encode()))
    upstream = [torch.randn(x.shape, dtype=_drawn_as(x), generator=generator).to(x.dtype) for x in outputs.values()]
    # The forward results are not checked here. They have a case of their own, which a backend without this backward
    # kernel can still pass.
    builder.steps[0] = replace(builder.steps[0], name=None)
    builder.gradients([Output(0, leaf) for leaf in outputs], upstream)
    trial_results(builder)
    return _draft(case_id, builder)


def _drawn_as(tensor: torch.Tensor) -> torch.dtype:
    return torch.complex64 if tensor.is_complex() else torch.float32


def _error(case_id: str, entry: Any, error: Any) -> Draft:
    builder = _program(entry, error.sample_input)
    builder.raises = Raises(error.error_type.__name__, getattr(error.error_regex, "pattern", error.error_regex))
    try:
        trial_results(builder)
    except Unsupported as refusal:
        if is_expected_error(refusal.__cause__ or refusal, builder.raises):
            return _draft(case_id, builder)
    raise Unsupported("the CPU does not raise the error that OpInfo expects")


def _program(entry: Any, sample: Any) -> ProgramBuilder:
    op, args, kwargs = public_call(entry, sample)
    if op in _LEFT_OUT:
        raise Unsupported(_LEFT_OUT[op])
    builder = ProgramBuilder()
    tensors = found_in([args, kwargs], torch.Tensor)
    if any(x.device.type != "cpu" for x in tensors):
        raise Unsupported("the sample needs a second device")
    if any(x.dim() > limits.MAX_DIMENSIONS for x in tensors):
        raise Unsupported(f"a tensor has over {limits.MAX_DIMENSIONS} dimensions")
    pinned = host_argument(op, args)
    for argument in args:
        if isinstance(argument, torch.Tensor):
            builder.tensor(argument, host=argument is pinned)
    builder.step(op, *on_target(op, args, kwargs, is_factory=not tensors))
    return builder


def _tensors(sample: Any) -> list[torch.Tensor]:
    return found_in([sample.input, sample.args, sample.kwargs], torch.Tensor)


def _draft(case_id: str, builder: ProgramBuilder) -> Draft:
    blobs: list[Blob] = []
    return Draft(Case(case_id, builder.steps[0].op, (builder.finish(blobs),)), blobs)
