"""A plain case, which knows nothing of a fault, has an edge case that shows it. The sound kernel passes them all."""

import pytest
import torch
import torch.nn.functional as F

from goldenstore.model.case import Case
from goldenstore.model.edge_families import families_of
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.intermediates import INTERMEDIATES_NOTE
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.edges import derive
from tests.recorders.edges.test_edges import family, inputs, label, shapes, softmax_from
from tests.support import replay_case


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def parent_and_edges(reference, *args, notes=None, contract=None):
    builder, blobs = ProgramBuilder(), []
    builder.step("mine", args)
    case = Case("p", "mine", (builder.finish(blobs),), notes=notes or {}, contract=contract)
    parent = Draft(case, blobs, {"mine": reference})
    derived = {label(draft): draft for draft in derive(parent, seed=0)}
    assert all(map(families_of, derived))
    return parent, derived


def assert_shown(parent, edge, sound, faulty):
    parent, edge = record_draft(parent), record_draft(edge)
    assert [replay_case(parent, faulty).status, replay_case(edge, sound).status] == ["passed", "passed"]
    assert replay_case(edge, faulty).status == "failed"


def test_each_axis_has_a_size_in_every_window_and_two_are_large_together():
    found = [shapes(one)[0] for one in family("softmax") if "axes" not in label(one)]
    for axis in (0, 1):
        assert {(shape[axis] - 1).bit_length() for shape in found} >= set(range(3, 17))
    assert {(7, 16385), (17, 8193), (49, 8193), (67, 2049)} <= set(found)


def test_a_running_maximum_that_starts_on_infinities():
    def tiled(x, dim):
        has_empty_tile = x[:, :1024].isneginf().all(-1, keepdim=True) & (x.shape[1] > 32768)
        return softmax_from(lambda x, dim: x.amax(dim, keepdim=True))(x, dim) + torch.where(
            has_empty_tile, torch.nan, 0
        )

    (edge,) = (one for one in family("softmax") if "leading-inf" in label(one))
    assert replay_case(edge, tiled).status == "failed"


def test_positive_data_also_gets_a_long_row_that_cancels():
    (edge,) = (one for one in family("mean") if "zero-mean" in label(one))
    (x,) = inputs(edge)
    assert x.shape[1] == 8193 and x.float().mean().abs() < 0.05 < x.float().std()


def test_long_axes_stop_where_the_references_work_grows_too_fast():
    _, derived = parent_and_edges(lambda x: (x[:, None] * x).sum(1), normal(8))
    assert max(shapes(draft)[0][0] for draft in derived.values()) == 1025


def rotate(x, cos, sin, gain):
    return (x * cos + x.flip(-1) * sin) * gain


@pytest.fixture(scope="module")
def rotation():
    return parent_and_edges(rotate, *(normal(n, 8, dtype=torch.bfloat16) for n in (3, 1, 1)), 0.5)


@pytest.mark.parametrize(
    ("edge", "faulty"),
    [
        ("input.1.dim0=grown", lambda x, cos, sin, gain: rotate(x, cos[:1], sin[:1], gain)),
        ("args.3=0.125", lambda x, cos, sin, gain: rotate(x, cos, sin, 0.5)),
        ("inputs=float32", lambda x, cos, sin, gain: rotate(x, cos.to(x.dtype), sin.to(x.dtype), gain)),
    ],
)
def test_the_rest_of_the_call_is_varied(rotation, edge, faulty):
    parent, derived = rotation
    assert_shown(parent, derived[edge], rotate, faulty)


def update(pool, x, slots):
    used = slots >= 0
    return pool.index_copy(0, slots[used], 0.5 * pool[slots[used]] + x[used])


def wrapping_update(pool, x, slots):
    return update(pool, x, slots % len(pool))


def update_by_runs(pool, x, slots):
    is_run = slots[-1] - slots[0] == len(slots) - 1
    return update(pool, x, torch.arange(slots[0], slots[-1] + 1) if is_run else slots)


POOL = (normal(48), normal(5), torch.tensor([9, 2, 40, 7, 21]))


def test_padding_and_nearly_consecutive_slots():
    parent, derived = parent_and_edges(update, *POOL)
    assert_shown(parent, derived["input.2=padding"], update, wrapping_update)
    assert_shown(parent, derived["input.2=nearly-consecutive"], update, update_by_runs)


@pytest.mark.parametrize("reference", [wrapping_update, lambda pool, x, positions: x * positions])
def test_minus_one_is_no_padding_to_a_reference_that_merely_accepts_it(reference):
    assert "input.2=padding" not in parent_and_edges(reference, *POOL)[1]


def test_a_fully_masked_row_is_kept_only_if_it_has_an_answer():
    def masked_mean(x, mask, least=1):
        return (x * mask).sum(-1) / mask.sum(-1).clamp(min=least)

    def careless(x, mask):
        return masked_mean(x, mask, 0)

    args = (normal(3, 6), torch.ones(3, 6).tril().bool())
    parent, derived = parent_and_edges(masked_mean, *args)
    assert_shown(parent, derived["input.1=false-row"], masked_mean, careless)
    assert "input.1=false-row" not in parent_and_edges(careless, *args)[1]


def test_confident_logits_show_a_rounded_probability():
    def loss(logits, target):
        return F.cross_entropy(logits.float(), target, reduction="none").to(logits.dtype)

    def rounding(logits, target):
        return -logits.float().softmax(-1).to(logits.dtype).gather(1, target[:, None])[:, 0].log()

    args = (normal(4, 8, dtype=torch.bfloat16), torch.tensor([1, 7, 0, 3]))
    edge = record_draft(parent_and_edges(loss, *args, notes={INTERMEDIATES_NOTE: "float32"})[1]["input.0=confident"])
    logits, target = inputs(edge)
    assert (logits.float().softmax(-1).gather(1, target[:, None]) > 0.998).all()
    assert [replay_case(edge, kernel).status for kernel in (loss, rounding)] == ["passed", "failed"]
