"""Results that are not unique: tied indices, rounding boundaries and random draws."""

from math import inf, nan

import pytest
import torch
import torch.nn.functional as F

from goldenstore.model.expectation import CoinFlip, Distribution, Draws, Exact
from goldenstore.verdict import Context, is_deterministic, permitted_error
from tests.trial_kernels.catalogue import truncated
from tests.trial_kernels.subjects import FLOATS, Data, quantise
from tests.trial_kernels.trial import Trial

TIED = torch.tensor([5.0, 2, 5, 5, 1])


def normal(*shape, dtype=torch.float32, seed=0):
    return Data(dtype, seed).normal(*shape)


def problem(trial, *outputs):
    return next((finding.problem for finding in trial.findings(outputs) if finding.problem), None)


@pytest.mark.parametrize(
    ("indices", "complaint"),
    [
        ([2, 3], None),
        ([3, 0], None),
        ([0, 0], "index-repeated"),
        ([0, 1], "index-not-tied"),
        ([0, 5], "index-range"),
        ([0, -2], "index-range"),
    ],
)
def test_any_distinct_tied_indices_are_right(indices, complaint):
    trial = Trial(lambda x: x.topk(2), TIED)
    assert problem(trial, torch.tensor([5.0, 5]), torch.tensor(indices)) == complaint


@pytest.mark.parametrize(
    ("pick", "keys", "value", "right"),
    [
        (torch.mode, [5, 2, 5, 1, 5], 5, [0, 2, 4]),
        (torch.mode, [5, 2, 5, 2, 1], 2, [1, 3]),
        (torch.nanmedian, [nan, 2, 7, 2, nan, 1, nan], 2, [1, 3]),
        (torch.nanmedian, [nan, nan], nan, [0, 1]),
        (torch.median, [3, nan, 1, nan, inf], nan, [1, 3]),
        (torch.min, [-inf, nan, 1, nan], nan, [1, 3]),
        (torch.max, [inf, nan, 1], nan, [1]),
    ],
)
def test_any_index_of_the_picked_value_is_right(pick, keys, value, right):
    trial = Trial(lambda x: pick(x, 0), torch.tensor(keys, dtype=torch.float32))
    value = torch.tensor(value, dtype=torch.float32)
    assert [index for index in range(len(keys)) if not problem(trial, value, torch.tensor(index))] == right


@pytest.mark.parametrize(
    "pick", [torch.mode, torch.sort, lambda x: x.topk(5), lambda x: x.topk(5, sorted=False), lambda x: x.median(1)]
)
def test_a_named_standard_expects_ties_to_be_broken_as_the_cpu_breaks_them(pick):
    trial = Trial(pick, Data(torch.float32, 0).integers(4, 9, 40).float())
    values, indices = pick(trial.function.tensors[0].flip(1))
    other = [values, 39 - indices]
    assert [finding.problem for finding in trial.findings(trial.plain, "assert-close")] == [None, None]
    assert trial.findings(other, "assert-close")[1].problem == "mismatch"
    assert problem(trial, *other) is None


def test_a_nan_leaves_the_medians_of_other_rows_judged():
    trial = Trial(lambda x: x.median(1).indices, torch.tensor([[1, nan, 3], [9, 4, 6]]))
    assert [problem(trial, torch.tensor([1, index])) for index in range(3)] == ["mismatch", "mismatch", None]


def histogram(x, bins, low, high, position):
    places = position(x, bins, low, high).long().clamp(0, bins - 1)[(x >= low) & (x <= high)]
    return torch.bincount(places, minlength=bins).to(x.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("bins", "low", "high"), [(3, -3, 3), (10, -2.1, 1.3), (20, 0, 0)])
def test_an_element_on_the_edge_of_a_bin_may_fall_either_side(dtype, bins, low, high):
    x = normal(200, dtype=dtype)
    trial = Trial(lambda x: x.histc(bins, low, high), x)
    low, high = (low, high) if low < high else (x.min().item(), x.max().item())

    def problems(position):
        return trial.problems(lambda x: histogram(x, bins, low, high, position))

    assert "cpu-inaccurate" not in trial.tags
    assert not problems(lambda x, bins, low, high: (x - low) * bins / (high - low))
    assert not problems(lambda x, bins, low, high: (x - low) * (bins / (high - low)))
    assert not problems(lambda x, bins, low, high: (x.double() - low) / (high - low) * bins)
    assert problems(lambda x, bins, low, high: (x - low) * bins / (high - low) + 1)


def test_whole_numbers_in_whole_bins_are_counted_exactly():
    trial = Trial(lambda x: x.histc(6, 0, 6), torch.tensor([0.0, 1, 1, 3, 5, 6, 7]))
    assert isinstance(trial.values[0].rule, Exact)
    assert problem(trial, torch.tensor([1.0, 2, 0, 1, 0, 2])) is None
    assert problem(trial, torch.tensor([3.0, 0, 1, 0, 1, 1])) == "mismatch"


def test_only_a_stable_sort_fixes_its_ties():
    values, other = torch.tensor([1.0, 2, 5, 5, 5]), torch.tensor([4, 1, 3, 2, 0])
    assert problem(Trial(torch.sort, TIED), values, other) is None
    assert problem(Trial(lambda x: x.sort(stable=True), TIED), values, other) == "mismatch"


def test_validity_survives_casts_and_reshapes():
    trial = Trial(lambda x: x.argmax(0).int().reshape(1, 2), torch.tensor([[1, 7], [1, 3], [0, 3]]))
    assert problem(trial, torch.tensor([[1, 0]], dtype=torch.int32)) is None
    assert problem(trial, torch.tensor([[2, 0]], dtype=torch.int32)) == "index-not-tied"
    assert problem(trial, torch.tensor([[0, 1]], dtype=torch.int32)) == "mismatch"


def test_computed_keys_tie_within_their_error():
    trial = Trial(lambda x: x.softmax(-1).argmax(), torch.tensor([1.0, 0.9995, 0.9], dtype=torch.float16))
    assert [problem(trial, torch.tensor(index)) for index in range(3)] == [None, None, "index-not-tied"]


def test_unsorted_topk_may_come_in_any_order():
    trial = Trial(lambda x: x.topk(3, sorted=False), torch.tensor([4.0, 9, 1, 6, 8]))
    assert problem(trial, torch.tensor([6.0, 9, 8]), torch.tensor([3, 1, 4])) is None
    assert problem(trial, torch.tensor([4.0, 9, 8]), torch.tensor([3, 1, 4])) == "mismatch"
    assert problem(trial, torch.tensor([6.0, 9, 8]), torch.tensor([0, 1, 4])) == "index-not-tied"


def test_only_what_a_tie_decides_is_unspecified():
    def reference(keys, table):
        best = keys.argmax(1, keepdim=True)
        return table.gather(1, best), keys.gather(1, best), torch.zeros(2, 5).scatter(1, best, 1.0)

    trial = Trial(reference, torch.stack([TIED, torch.arange(5.0)]), normal(2, 5))
    free = [permitted_error(value, Context(trial.blobs)).isinf().int().tolist() for value in trial.values]
    assert free == [[[1], [0]], [[0], [0]], [[1, 0, 1, 1, 0], [0] * 5]]


def test_a_place_written_twice_may_keep_either_value():
    trial = Trial(lambda x, at, new: x.index_put((at,), new), torch.zeros(3), torch.tensor([0, 0, 2]), normal(3))
    assert permitted_error(trial.values[0], Context(trial.blobs)).isinf().tolist() == [True, False, False]


def test_a_quantised_value_may_go_either_way_only_on_a_boundary():
    trial = Trial(quantise, torch.tensor([0.25, 0.26, 90.0]), torch.tensor([0.1, 0.1, 0.1]))
    verdicts = [problem(trial, torch.tensor(x, dtype=torch.int8)) for x in ([2, 3, 127], [3, 3, 127], [2, 2, 127])]
    assert verdicts == [None, None, "mismatch"]
    assert problem(trial, torch.tensor([1, 3, 127], dtype=torch.int8)) == "mismatch"
    assert trial.values[0].facts.kind == "quantise"


def test_a_quantiser_in_numpy_has_boundaries_too():
    trial = Trial(lambda x: torch.from_numpy((x.numpy() * 10).round().astype("int8")), torch.tensor([0.25, 0.26]))
    verdicts = [problem(trial, torch.tensor(x, dtype=torch.int8)) for x in ([2, 3], [3, 3], [2, 2])]
    assert verdicts == [None, None, "mismatch"]


def test_an_offset_after_rounding_adds_no_doubt():
    trial = Trial(lambda x: ((x * 10).round() + 3).clamp(0, 255).to(torch.uint8), torch.tensor([0.11, 0.52]))
    assert isinstance(trial.values[0].rule, Exact)


def test_integer_products_through_floats_are_exact():
    a = torch.randint(-128, 128, (8, 300), dtype=torch.int8, generator=torch.Generator().manual_seed(0))
    assert isinstance(Trial(lambda a: (a.float() @ a.float().T).int(), a).values[0].rule, Exact)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_float8_is_rounded_to_nearest(dtype):
    trial = Trial(lambda x: (x.float() * 3.3).to(dtype), normal(2000, dtype=torch.float16))
    assert not trial.tags
    assert not trial.problems(lambda x: (x * 3.3).to(dtype))
    dropped = 7 if dtype == torch.float8_e4m3fn else 8

    def truncating(x):
        bits = truncated(x.float() * 3.3, torch.float16).view(torch.int16)
        return (bits >> dropped << dropped).view(torch.float16).to(dtype)

    assert trial.problems(truncating) == ["mismatch"]


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: F.dropout(x, 0.25),
        lambda x: torch.native_dropout(x, 0.25, True)[0],
        lambda x: x * (torch.rand(x.shape) >= 0.25) / 0.75,
    ],
)
def test_dropout(reference):
    x = normal(64, 64)
    trial = Trial(reference, x)
    assert isinstance(trial.values[0].rule, CoinFlip)
    assert not is_deterministic(trial.values[0])
    assert not trial.tags

    def kept(mask, scale=1 / 0.75):
        return problem(trial, x * mask * scale)

    draws = torch.rand(64, 64, generator=torch.Generator().manual_seed(1))
    assert kept(draws > 0.25) is None
    assert kept(draws > 0.25, scale=1) == "impossible-draw"
    assert kept(draws > 0.33) == kept(draws[0] > 0.25) == kept(torch.arange(64) % 4 > 0) == "distribution"


def test_multinomial():
    weights = torch.tensor([0.0, 1, 3, 6]).repeat(4, 1)
    trial = Trial(lambda x: x.multinomial(500, replacement=True), weights)
    assert isinstance(trial.values[0].rule, Draws)
    assert not trial.problems(lambda x: torch.searchsorted(x.cumsum(1), torch.rand(4, 500) * 10, right=True))
    assert trial.problems(lambda x: (x + 0.1).multinomial(500, True)) == ["impossible-draw"]
    assert trial.problems(lambda x: x.sqrt().multinomial(500, True)) == ["distribution"]


def test_multinomial_without_replacement():
    trial = Trial(lambda x: x.multinomial(3), normal(100, 6).exp())
    assert not trial.problems(lambda x: (x / torch.empty_like(x).exponential_()).topk(3).indices)
    assert trial.problems(lambda x: x.multinomial(3, replacement=True)) == ["impossible-draw"]
    assert trial.problems(lambda x: x.topk(3).indices) == ["distribution"]


def test_sampling_inside_a_reference():
    def sample(logits, k=3):
        values, tokens = logits.topk(k)
        return tokens.gather(1, values.softmax(-1).multinomial(1)).int()

    trial = Trial(sample, normal(200, 30))
    assert isinstance(trial.values[0].rule, Draws)
    assert not trial.problems(sample)
    assert trial.problems(lambda x: sample(x, 4)) == ["impossible-draw"]
    assert trial.problems(lambda x: sample(x, 1)) == ["distribution"]


@pytest.mark.parametrize(
    ("reference", "wrong", "complaint"),
    [
        (torch.rand_like, lambda x: torch.rand_like(x) * 1.01, "impossible-draw"),
        (torch.rand_like, lambda x: torch.rand_like(x) ** 1.5, "distribution"),
        (torch.rand_like, lambda x: torch.rand(2000).repeat(2), "distribution"),
        (torch.randn_like, lambda x: torch.randn_like(x) * 1.5, "distribution"),
        (lambda x: torch.randperm(4000), lambda x: torch.randint(4000, (4000,)), "impossible-draw"),
        (lambda x: torch.randperm(4000), lambda x: torch.arange(4000), "distribution"),
        (lambda x: torch.normal(x * 10, 1.0), lambda x: torch.normal(x * 10, 3.0), "distribution"),
    ],
)
def test_distributions(reference, wrong, complaint):
    trial = Trial(reference, normal(4000))
    assert isinstance(trial.values[0].rule, Distribution)
    assert not any(trial.problems(reference) for _ in range(5))
    assert trial.problems(wrong) == [complaint]


def test_an_output_beside_a_random_one_is_still_judged():
    trial = Trial(lambda x: (F.dropout(x), x.exp()), normal(50))
    assert [is_deterministic(value) for value in trial.values] == [False, True]
