"""The prologs of multi-head latent attention. Their chain of quantisers needs a comparison of its own."""

import functools

import pytest
import torch

from goldenstore.errors import Unsupported
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.references import all_references
from goldenstore.recorders.references.maths import microscaling
from goldenstore.recorders.references.torch_npu.mla_prolog import through_mxfp8
from goldenstore.recorders.references.torch_npu.sparse_attention import unpacked_keys
from goldenstore.recorders.sources.suites.drafting import draft_case
from tests.recorders.references.torch_npu.calls import call_maker, small_cases
from tests.recorders.references.torch_npu.oracles import mla_prolog
from tests.support import replay_case

V2, V3 = "torch_npu.npu_mla_prolog_v2", "torch_npu.npu_mla_prolog_v3"
ORACLES = {V2: mla_prolog.prolog_v2, V3: mla_prolog.prolog}
CASES = {f"{op[-2:]}/{spec.name}": spec for op in ORACLES for spec in small_cases(op)}
needs_mx = pytest.mark.skipif(not hasattr(torch, "float8_e8m0fnu"), reason="this torch has no E8M0")


@functools.cache
def recording(name):
    return record_draft(draft_case(CASES[name], seed=0))


@pytest.mark.parametrize("name", [pytest.param(name, marks=[needs_mx] * ("mx" in name)) for name in CASES])
def test_reference_agrees_with_its_oracle(name):
    spec = CASES[name]
    fresh = call_maker(spec)
    args, kwargs, _ = fresh()
    ours = [*all_references()[spec.op](*args, **kwargs), *args[-2:]]
    args, kwargs, _ = fresh(convert=lambda x: x.double() if x.is_floating_point() else x)
    theirs = [*ORACLES[spec.op](*args, **kwargs), *args[-2:]]
    # The oracle leaves out the roundings between the steps, whose noise depends on the narrowest type.
    noise = 0.06 if "mx" in name else 0.02 if "int8" in name else 0.006
    for place, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        if other is not None and other.numel():
            assert one.shape == other.shape, place
            one, other = (x.double()[..., :512] for x in (one, other))  # A cache by tile has floats' bytes after these.
            assert ((one - other).norm(dim=-1) <= noise * other.norm(dim=-1)).all(), place


def test_the_mxfp8_query_has_the_values_of_the_bit_exact_encoder():
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(64, 1024, generator=generator) * torch.randn(64, 1024, generator=generator).mul(3).exp()
    codes, scales = microscaling.encode(x.bfloat16().view(64, -1, 32), microscaling.E4M3, "rint", False)
    expected = microscaling.stored(codes, microscaling.E4M3).double() * (scales.double() - 127).exp2()[..., None]
    # A float32 that lies exactly between two bfloat16 values may go either way.
    differs = through_mxfp8(x.double()) != expected.flatten(1)
    assert not (differs & (x.view(torch.int32) & 0xFFFF != 0x8000)).any()


def test_a_cache_by_tile_is_what_quantised_sparse_attention_reads():
    args, kwargs, _ = call_maker(CASES["v3/int8-cache-by-tile"])()
    all_references()[V3](*args, **kwargs | {"k_nope_clip_alpha": torch.ones(1)})
    plain = [torch.zeros(2, 16, 1, size, dtype=torch.bfloat16) for size in (512, 64)]
    unpacked = {name: value for name, value in kwargs.items() if name.startswith(("dequant", "cache", "weight"))}
    all_references()[V3](*args[:-2], *plain, **unpacked)
    read = unpacked_keys(torch.zeros(1, 1, 576, dtype=torch.bfloat16), args[-2], args[-2])
    slots = kwargs["cache_index"]
    torch.testing.assert_close(read.flatten(0, 1)[slots], torch.cat(plain, -1).flatten(0, 1)[slots], atol=0.04, rtol=0)


@pytest.mark.parametrize(
    ("name", "misread"),
    [
        ("v2/plain", {"rmsnorm_epsilon_cq": 0.2}),
        ("v2/int8-query-and-caches", {"cache_mode": "PA_BSND"}),
        ("v3/plain", {"kc_scale": 0.77}),
        ("v3/int8-cache-by-tensor", {"qc_qr_scale": 1.05}),
        ("v3/int8-cache-by-tile", {"k_nope_clip_alpha": torch.tensor([0.93])}),
        pytest.param("v3/mxfp8-cache-by-tensor", {"kc_scale": 1.1}, marks=needs_mx),
    ],
)
def test_a_case_passes_the_reference_and_fails_a_misread_argument(name, misread):
    reference = all_references()[CASES[name].op]
    honest = replay_case(recording(name))
    assert honest.status == "passed", honest.reason
    assert replay_case(recording(name), lambda *args, **kwargs: reference(*args, **kwargs | misread)).status == "failed"


@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        ({"cache_index": torch.tensor([1, 1, 2])}, Unsupported, "repeats a place"),
        ({"cache_index": torch.tensor([1, 32, 2])}, RuntimeError, "cache_index must lie"),
        ({"cache_mode": "PA_BLK_BSND"}, Unsupported, "cache_mode"),
        ({"kv_cache_quant_mode": 1}, RuntimeError, "kv_cache_quant_mode must be"),
        ({"weight_quant_mode": 1}, RuntimeError, "dtype of weight_uq_qr"),
        ({"quant_scale_ckv": torch.ones(1)}, RuntimeError, "must be None in this mode"),
    ],
)
def test_what_the_device_refuses_is_refused(changed, error, message):
    args, kwargs, _ = call_maker(CASES["v3/plain"])()
    with pytest.raises(error, match=message):
        all_references()[V3](*args, **kwargs | changed)
