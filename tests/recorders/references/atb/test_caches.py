import numpy as np
import pytest

from goldenstore.errors import Unsupported
from tests.recorders.references.atb.drawn_calls import as_array, drawn_calls, row_of, run, untiled


@pytest.mark.parametrize("soc", ["Ascend910B", "Ascend310P", "Ascend950"])
def test_each_token_lands_in_its_slot(soc):
    for call, given, results in drawn_calls("ReshapeAndCache", 15, soc):
        used = given["slots"][given["slots"] >= 0]
        assert len(set(used)) == len(used) > 0
        for name, actual in zip(("key", "value"), results, strict=False):
            before, after = given[f"{name}_cache"], as_array(actual)
            if call.inputs[f"{name}_cache"].format == "fractal_nz":
                before, after = untiled(before), untiled(after)
            expected = before.reshape(-1, given[name][0].size).copy()
            for token, slot in zip(given[name], given["slots"], strict=True):
                if slot >= 0:
                    expected[slot] = token.ravel()
            assert np.array_equal(after.reshape(expected.shape), expected)
            assert not np.array_equal(after, before)


def test_tokens_beyond_the_caches_capacity_get_no_slot():
    slots = run(row_of("ReshapeAndCache", {"kvCacheCfg": 1}, "h:9,1,4 h:2,2,1,4 i32:9")).inputs["slots"]
    assert sorted(slots) == [-1] * 5 + [0, 1, 2, 3]


def test_compressed_caches_are_checked_but_have_no_reference():
    tensors = "h:2,4,32 h:2,4,32 h:8,16,1,32 h:8,16,1,32 i32:4 i32:4 i32:1"
    with pytest.raises(Unsupported, match="compressType"):
        run(row_of("ReshapeAndCache", {"compressType": 1}, tensors))


def test_new_tokens_finish_at_their_sequences_offset():
    with_past = 0
    for _, given, (actual,) in drawn_calls("KvCache", 10):
        new, expected, actual = given["new"], given["past"].copy(), as_array(actual)
        tokens = list(new.reshape(-1, expected.shape[-1]))
        for sequence, (end, length) in enumerate(zip(given["ends"], given["lengths"], strict=True)):
            assert 1 <= length <= end
            for position in range(end - length, end):
                expected[given["layer"][0], sequence, position] = tokens.pop(0)
        assert not tokens
        assert np.array_equal(actual, expected)
        with_past += (given["ends"] > given["lengths"]).any()
    assert with_past >= 5


@pytest.mark.parametrize("soc", ["Ascend910B", "Ascend310P"])
def test_each_source_block_is_copied_to_its_run_of_targets(soc):
    for _, given, results in drawn_calls("BlockCopy", 10, soc):
        sources, targets = given["sources"], given["targets"]
        assert len({*sources, *targets}) == len(sources) + len(targets)
        assert given["ends"][-1] == len(targets)
        for name, actual in zip(("key_cache", "value_cache"), results, strict=True):
            expected = given[name].copy()
            for source, run_of_targets in zip(sources, np.split(targets, given["ends"][:-1]), strict=True):
                assert len(run_of_targets)
                expected[run_of_targets] = expected[source]
            assert np.array_equal(as_array(actual), expected)
