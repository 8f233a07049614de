"""The references against the real wheel: its schemas, its Meta kernels, and its own code up to the launch."""

import inspect
import re

import pytest
import torch
import torch_npu

from goldenstore.execution.executor import as_tensor
from goldenstore.execution.trees import leaves
from goldenstore.recorders.references import all_references
from tests.npu.host import controls
from tests.recorders.references.torch_npu.calls import FUSED, call_maker, suite_cases

REFERENCES = {op: function for op, function in all_references().items() if op.startswith("torch_npu.")}

META_DIFFERS = {
    "torch_npu.npu_add_rms_norm_dynamic_quant": {0, 1, 3, 4},
    "torch_npu.npu_attention_update": {1},
    "torch_npu.npu_cross_entropy_loss": {2, 3},
    "torch_npu.npu_moe_init_routing_v2": {2, 3},
}
"""Results that were not asked for, by position, to which the Meta kernel gives other shapes than the device code does.

The references follow the device code, since that is what a replay runs.
"""

META_FAILS = (
    "npu_top_k_top_p/p-alone",  # This Meta kernel has no default for `k`.
    "npu_grouped_matmul_swiglu_quant_v2/",  # It takes `dequant_dtype=0`, which is CANN's float32, for uint8.
    "npu_quant_matmul/w4a8-by-channel",  # It knows W4A8 only by group.
    "npu_transpose_batchmatmul/transposed-weight",  # It asks CANN for its version first, and there is no CANN.
)
"""How the ids start of the cases that a Meta kernel refuses, though the device code takes them."""


def overload(op):
    name = op.removeprefix("torch_npu.")
    packet = getattr(torch.ops.atb if name.startswith("_npu") else torch.ops.npu, name)
    return getattr(packet, "default" if "default" in packet.overloads() else packet.overloads()[0])


def has_meta_kernel(op):
    return torch._C._dispatch_has_kernel_for_dispatch_key(overload(op).name(), "Meta")


def layouts(result):
    return [None if x is None else (tuple(x.shape), x.dtype) for x in map(as_tensor, leaves(result))]


def reference_layouts(spec, fresh):
    args, kwargs, _ = fresh()
    return layouts(FUSED[spec.op](*args, **kwargs))


def runnable_cases(op):
    return [spec for spec in suite_cases(op) if "Ascend910B" in spec.requires.soc]


@pytest.fixture
def format_cast(monkeypatch):
    monkeypatch.setenv("PRETEND_FORMATS", "1")
    torch.npu.config.allow_internal_format = True
    yield torch_npu.npu_format_cast
    torch.npu.config.allow_internal_format = False


@pytest.mark.parametrize("op", REFERENCES)
def test_parameters_are_those_of_the_schema(op):
    assert callable(getattr(torch_npu, op.removeprefix("torch_npu.")))
    ours = [
        (one.name, one.kind is one.KEYWORD_ONLY, [] if one.default == () else one.default)
        for one in inspect.signature(REFERENCES[op]).parameters.values()
    ]
    theirs = [
        (one.name, one.kwarg_only, one.default_value if one.has_default_value() else inspect.Parameter.empty)
        for one in overload(op)._schema.arguments
    ]
    if ours[-2:] == [("workspace", True, None), ("out", True, None)]:
        # This reference serves the `.out` overload too, which adds those two parameters.
        with_out = getattr(torch_npu, op.removeprefix("torch_npu.")).out._schema.arguments
        assert [one.name for one in with_out] == [name for name, *_ in ours]
        ours = ours[:-2]
    assert ours == theirs


@pytest.mark.parametrize("op", [op for op in FUSED if has_meta_kernel(op)])
def test_results_have_the_shapes_and_dtypes_of_the_meta_kernel(op):
    differing = set()
    for spec in runnable_cases(op):
        # The overloads that take `out` have no Meta kernel.
        if not spec.raises and not spec.id.startswith(META_FAILS) and "out" not in spec.kwargs:
            fresh = call_maker(spec)
            args, kwargs, _ = fresh(
                convert=lambda x: torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")
            )
            meta = layouts(getattr(torch_npu, overload(op).name().partition("::")[2])(*args, **kwargs))
            pairs = zip(reference_layouts(spec, fresh), meta, strict=True)
            differing |= {
                (place, spec.id, ours, theirs) for place, (ours, theirs) in enumerate(pairs) if ours != theirs
            }
    assert {place for place, *_ in differing} == META_DIFFERS.get(op, set()), differing


@pytest.mark.parametrize("op", [op for op in FUSED if overload(op).namespace == "npu"])
def test_the_wheel_accepts_each_case_and_allocates_the_same_results(op, format_cast):
    operator = getattr(torch_npu, op.removeprefix("torch_npu."))
    for spec in runnable_cases(op):
        if "query_rope" in spec.kwargs:  # The wheel asks CANN for its version first, and there is no CANN.
            continue
        fresh = call_maker(spec)
        with controls.rehearsal():
            args, kwargs, _ = fresh(torch.device("npu"), format_cast)
            if spec.raises:
                with pytest.raises(RuntimeError, match=re.escape(spec.raises.match)):
                    operator(*args, **kwargs)
            else:
                assert layouts(operator(*args, **kwargs)) == reference_layouts(spec, fresh), spec.id
