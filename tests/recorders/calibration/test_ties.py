"""What ties decide: every way of breaking them passes, and nothing else does."""

import itertools
from math import inf, nan

import pytest
import torch
import torch.nn.functional as F

from goldenstore.recorders.references.atb.operations.ranking import GroupTopk
from goldenstore.recorders.references.torch_npu import gating
from goldenstore.verdict import BUILT_IN_STANDARDS
from tests.trial_kernels.trial import Trial


def generator(seed):
    return torch.Generator().manual_seed(seed)


def coarse(*shape, levels=8, dtype=torch.float16, seed=0):
    """Positive numbers of few levels, so that there are many ties."""
    return (torch.randint(1, levels + 1, shape, generator=generator(seed)) / levels).to(dtype)


def best(keys, k, seed):
    """The indices of the k largest keys in each row, in order, with ties broken at random."""
    shuffled = torch.rand(keys.shape, generator=generator(seed)).argsort(-1)
    return shuffled.gather(-1, keys.gather(-1, shuffled).argsort(dim=-1, descending=True, stable=True))[..., :k]


def problems(trial, *outputs, **context):
    return [finding.problem for finding in trial.findings(outputs, **context) if finding.problem]


def changed(tensor, place, value):
    tensor = tensor.clone()
    tensor[place] = value
    return tensor


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
@pytest.mark.parametrize("dim", [0, 1])
def test_unsorted_values_must_be_in_the_order_of_their_indices(dtype, dim):
    x = (coarse(12, 12, levels=16) * 16).to(dtype)
    trial = Trial(lambda x: x.topk(6, dim, sorted=False), x)
    assert not trial.tags
    for seed in range(5):
        indices = best(x.movedim(dim, -1), 6, seed)[:, torch.randperm(6, generator=generator(seed))].movedim(-1, dim)
        values = x.gather(dim, indices)
        assert not problems(trial, values, indices)
        assert problems(trial, values.roll(1, dim), indices) == ["unpaired"]


def test_computed_keys_are_paired_too():
    x = torch.randn(30, 16, generator=generator(0)).half()
    trial = Trial(lambda x: x.softmax(-1).topk(5, sorted=False), x)
    values, indices = x.float().softmax(-1).topk(5)
    assert not problems(trial, values.half().flip(1), indices.flip(1))
    assert problems(trial, values.half(), indices.flip(1)) == ["unpaired"]


def test_what_is_computed_from_an_unsorted_topk_may_follow_its_order():
    def gate(x, bias, pick=lambda keys: keys.topk(8, sorted=False).indices):
        experts = pick(x + bias)
        weights = x.gather(1, experts)
        return weights / weights.sum(1, keepdim=True), experts

    inputs = torch.rand(20, 32, generator=generator(0)), torch.rand(32, generator=generator(1))
    trial = Trial(gate, *inputs)
    weights, experts = gate(*inputs, lambda keys: keys.topk(8).indices)
    assert not problems(trial, weights, experts) and not problems(trial, weights.flip(1), experts.flip(1))
    assert problems(trial, weights.flip(1), experts) == ["unpaired"]
    assert problems(trial, weights * 1.001, experts)


POOLS = {
    "max_pool1d": lambda x: F.max_pool1d(x[0], 3, 2, 1, return_indices=True),
    "max_pool2d": lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
    "dilated": lambda x: F.max_pool2d(x, (2, 3), 1, dilation=(3, 2), return_indices=True),
    "max_pool3d": lambda x: F.max_pool3d(x, 2, 1, return_indices=True),
    "adaptive": lambda x: F.adaptive_max_pool2d(x, (2, 4), return_indices=True),
    "cummax": lambda x: x.cummax(2),
    "cummin": lambda x: x.cummin(-1),
}


@pytest.mark.parametrize("name", POOLS)
@pytest.mark.parametrize("prepare", [torch.clone, torch.exp], ids=["exact", "computed"])
def test_an_index_is_right_just_if_it_points_at_a_tied_element_of_its_window(name, prepare):
    x, pool = coarse(1, 2, 5, 6, levels=3, dtype=torch.float32), POOLS[name]
    trial = Trial(lambda x: pool(prepare(x)), x)
    values, indices = trial.plain
    # An index is right if nudging the keys, one at a time, can make the operator itself return it.
    nudges = torch.eye(x.numel()).view(-1, *x.shape) * (-0.01 if name == "cummin" else 0.01)
    winners = torch.stack([pool(x + nudge)[1] for nudge in nudges]).flatten(1)
    places = [place for place in range(indices.numel()) if len(winners[:, place].unique()) > 1]
    assert not trial.tags and places
    for place in places[:: len(places) // 4 + 1]:
        tried = {at: changed(indices.flatten(), place, at).view(indices.shape) for at in range(-1, 61)}
        assert {at for at, x in tried.items() if not problems(trial, values, x)} == set(winners[:, place].tolist())


def test_a_running_extreme_may_point_at_any_nan_but_not_at_infinity():
    x = torch.tensor([inf, nan, -inf, nan, inf])
    for running in (torch.cummax, torch.cummin):
        trial = Trial(lambda x, running=running: running(x, 0), x)
        values, indices = trial.plain
        assert [at for at in range(5) if not problems(trial, values, changed(indices, 4, at))] == [1, 3]


def group_topk(scores, groups, k, seed=None):
    if seed is None:
        scores = scores.clone()
        gating._npu_group_topk(scores, k, groups, 2)
        return scores
    grouped = scores.unflatten(1, (groups, -1))
    kept = best(grouped.float().topk(2).values.sum(-1), k, seed)
    return (grouped * torch.zeros(grouped.shape[:2]).scatter(1, kept, 1.0)[..., None]).flatten(1).to(scores.dtype)


@pytest.mark.parametrize(("tokens", "groups", "k"), [(1, 4, 2), (40, 8, 3), (24, 33, 16)])
def test_a_row_must_keep_one_valid_set_of_groups(tokens, groups, k):
    scores = coarse(tokens, groups * 4, levels=32)
    scores[0] = torch.arange(groups).repeat_interleave(4) + 1
    low = slice(4 * (groups - k - 1), 4 * (groups - k + 1))
    scores[0, low] = groups - k
    scores[0] /= 10  # Sums of whole numbers would be exact, and the reference breaks exact ties in order.
    trial = Trial(lambda x: group_topk(x, groups, k), scores)
    assert not trial.tags
    answers = [group_topk(scores, groups, k, seed) for seed in range(30)]
    assert len({tuple(answer[0].tolist()) for answer in answers}) == 2
    assert not any(problems(trial, answer) for answer in answers)
    for wrong in (7.0, 0.0, scores[0, low]):  # Garbage; neither of the tied groups; both.
        assert problems(trial, changed(answers[0], (0, low), wrong)) == ["no-alternative"]
    assert problems(trial, changed(answers[0], (0, -1), 0.0)) == ["mismatch"]
    assert all(problems(trial, changed(answers[0], row, 7.0)) for row in range(tokens))


def router(x, bias, seed):
    weights = x.float().sigmoid()
    merit = (weights + bias).unflatten(1, (4, -1))
    kept = torch.zeros(merit.shape[:2], dtype=torch.bool).scatter(1, best(merit.topk(2).values.sum(-1), 2, seed), True)
    experts = best(merit.masked_fill(~kept[..., None], -inf).flatten(1), 3, seed + 100)
    chosen = weights.gather(1, experts)
    return (chosen / chosen.sum(1, keepdim=True)).to(x.dtype), experts.int()


@pytest.mark.parametrize("levels", [4, 20])
def test_a_router_with_ties_in_both_of_its_stages(levels):
    x, bias = coarse(48, 16, levels=levels), torch.zeros(16).half()
    settings = {"k_group": 2, "group_count": 4, "group_select_mode": 1, "norm_type": 1}
    trial = Trial(lambda x, bias: gating.npu_moe_gating_top_k(x, 3, bias=bias, **settings)[:2], x, bias)
    assert not trial.tags
    assert not any(problems(trial, *router(x, bias, seed)) for seed in range(40))
    weights, experts = router(x, bias, 0)
    if levels == 20:
        for row in range(48):
            assert problems(trial, changed(weights, row, 0.9), experts)
            assert problems(trial, weights, changed(experts, (row, 0), x[row].argmin()))


def looked_up(keys, table, seed=None, k=2):
    indices = keys.topk(k).indices if seed is None else best(keys, k, seed)
    return table.gather(1, indices) * 3, indices


def lookup_trial(rows=16):
    keys = torch.tensor([5.0, 1, 5, 4, 4]).repeat(rows, 1)
    inputs = keys, torch.randn(keys.shape, generator=generator(0))
    return Trial(lambda *x: looked_up(*x, k=3), *inputs), [looked_up(*inputs, seed, k=3) for seed in range(20)]


def test_independent_ties_in_a_row_combine_freely_but_all_outputs_must_agree():
    trial, answers = lookup_trial()
    for (values, _), (_, indices) in itertools.product(answers[:6], repeat=2):
        belong = any(values is one and indices is other for one, other in answers)
        assert problems(trial, values, indices) == ([] if belong else ["other-alternative"])


def test_each_alternative_has_its_budget_which_can_be_widened():
    trial, answers = lookup_trial()
    values, indices = answers[1]
    assert problems(trial, values * (1 + 2e-6), indices) == ["no-alternative"]
    assert not problems(trial, values * (1 + 2e-6), indices, widen=20.0)


@pytest.mark.parametrize("standard", BUILT_IN_STANDARDS)
def test_every_standard_judges_a_tie_by_its_alternatives(standard):
    scores = coarse(20, 16, levels=16)
    trial = Trial(lambda x: group_topk(x, 4, 2), scores)
    first, other = (group_topk(scores, 4, 2, seed) for seed in (0, 1))
    assert not torch.equal(first, other)
    assert not problems(trial, first, standard=standard) and not problems(trial, other, standard=standard)
    assert problems(trial, torch.where(first == other, first, 7.0), standard=standard)

    trial = Trial(lambda x: x.topk(3, sorted=False), torch.tensor([4.0, 9, 1, 6, 8]))
    values, indices = trial.plain
    assert problems(trial, values.roll(1), indices, standard=standard) == ["unpaired"]


def test_ties_along_another_axis():
    keys, table = coarse(3, 4, 20, levels=4), torch.randn(3, 4, 20, generator=generator(0))
    trial = Trial(lambda keys, table: table.gather(1, keys.argmax(1, keepdim=True)), keys, table)
    answers = [table.gather(1, best(keys.mT, 1, seed).mT) for seed in range(10)]
    assert not any(problems(trial, answer) for answer in answers)
    assert problems(trial, torch.where(answers[0] == answers[1], answers[0], 7.0)) == ["no-alternative"]


UNLISTED = {
    "mask": lambda keys, indices: torch.zeros(keys.shape).scatter(1, indices, 1.0),
    "counts": lambda keys, indices: torch.zeros(keys.shape).scatter(1, indices, 1.0).sum(0),
    "routing": lambda keys, indices: indices.flatten().argsort(stable=True),
    "weighted": lambda keys, indices: (indices * torch.arange(1, 5)).sum(1),
}


@pytest.mark.parametrize("name", UNLISTED)
@pytest.mark.parametrize(("width", "levels"), [(12, 12), (12, 2), (200, 1), (200, 3)])
def test_a_way_that_was_never_traced_still_passes(name, width, levels):
    keys, use = coarse(24, width, levels=levels), UNLISTED[name]
    trial = Trial(lambda keys: use(keys, keys.topk(4).indices), keys)
    assert not any(problems(trial, use(keys, best(keys, 4, seed))) for seed in range(30))


def test_a_mask_with_too_many_answers_to_list_is_judged_element_by_element():
    keys = torch.tensor([[9.0, 0] + [5] * 10, [3, 3, 3, 9, 8, 7] + [0] * 6])
    trial = Trial(lambda keys: UNLISTED["mask"](keys, keys.topk(4).indices), keys)
    (right,) = trial.plain
    assert problems(trial, changed(right, (0, 1), 1.0)) == ["mismatch"]
    assert problems(trial, changed(right, (0, 5), 7.0)) == ["no-alternative"]
    assert not any(problems(trial, UNLISTED["mask"](keys, best(keys, 4, seed))) for seed in range(30))


def complex_noise(seed, real=torch.randn, imaginary=torch.randn):
    return torch.complex(*(draw(4000, generator=generator(seed + at)) for at, draw in enumerate((real, imaginary))))


@pytest.mark.parametrize(
    ("reference", "kernel"),
    [
        (torch.randn_like, lambda x, seed: complex_noise(seed) * 0.5**0.5),
        (torch.rand_like, lambda x, seed: complex_noise(seed, torch.rand, torch.rand)),
        (lambda x: x + torch.randn_like(x), lambda x, seed: x + complex_noise(seed) * 0.5**0.5),
        (lambda x: x + torch.randn(4000), lambda x, seed: x + complex_noise(seed).real),
        (lambda x: x + 1j * torch.randn(4000), lambda x, seed: x + 1j * complex_noise(seed).real),
        (lambda x: x * (torch.rand(4000) < 0.5), lambda x, seed: x * (complex_noise(seed).real < 0)),
    ],
)
def test_the_imaginary_part_of_a_random_output_is_judged(reference, kernel):
    x = complex_noise(100)
    trial = Trial(reference, x)
    assert not trial.tags
    assert not any(problems(trial, kernel(x, seed)) for seed in range(0, 10, 2))
    real, imaginary = kernel(x, 0).real, kernel(x, 0).imag
    for wrong in (imaginary * 0, imaginary * 3, imaginary + 1, real, imaginary * nan):
        assert problems(trial, torch.complex(real, wrong))


def test_atbs_group_topk_fails_garbage_after_a_near_tie():
    scores = torch.tensor([[0.9, 0.3, 0.5, 0.7, 0.1, 0.2]]).half()
    reference, call = GroupTopk().reference, {"groupNum": 3, "k": 1, "best": 2}
    trial = Trial(lambda x: reference(call, x, None), scores)
    for kept in ([1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0]):
        assert not problems(trial, scores * torch.tensor(kept))
    for wrong in ([1, 1, 1, 1, 0, 0], [1, 0, 0, 1, 0, 0], [0] * 6, [5, 5, 5, 5, 0, 0]):
        assert problems(trial, scores * torch.tensor(wrong)) == ["no-alternative"]
