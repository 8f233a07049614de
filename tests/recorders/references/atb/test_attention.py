from dataclasses import replace

import numpy as np
import pytest
import torch

from goldenstore.errors import Unsupported
from goldenstore.recorders.references.atb.operations._attention import alibi_slopes
from tests.recorders.references.atb.drawn_calls import (
    as_array,
    assert_near,
    drawn_calls,
    row_of,
    run,
    unpacked,
    untiled,
)

SOCS = ["Ascend910B", "Ascend310P", "Ascend910A", "Ascend950"]


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def mask_plane(call, given, sequence, head):
    mask = untiled(given["mask"]) if call.inputs["mask"].format != "nd" and given["mask"].ndim == 4 else given["mask"]
    planes = mask.reshape(-1, *mask.shape[-2:])
    return planes[(sequence * call["headNum"] + head if call["maskType"] == 2 else sequence) % len(planes)]


def self_attention_bias(call, given, sequence, head, rows, columns):
    query, key = np.indices((rows, columns))
    if call["maskType"] == 3 or call["isTriuMask"]:
        return np.where(key > query, -np.inf, 0)
    if call["maskType"] == 7:
        behind = query + columns - rows - key
        return np.where((behind >= 0) & (behind < call["windowSize"]), 0, -np.inf)
    if not call["maskType"]:
        return 0
    corner = mask_plane(call, given, sequence, head)[:rows, :columns]
    return corner if call["maskType"] == 2 else np.where(corner != 0, -np.inf, 0)


@pytest.mark.parametrize("soc", SOCS)
def test_self_attention_head_by_head(soc):
    seen = set()
    for call, given, (y, *new_caches) in drawn_calls("SelfAttention", 80 if soc == SOCS[0] else 20, soc):
        heads, groups = call["headNum"], call["kvHeadNum"] or call["headNum"]
        lengths = np.atleast_2d(given["lengths"])
        assert lengths.min() >= 1
        q = given["q"].reshape(lengths[0].sum(), heads, -1) * (1 if call["calcType"] == 3 else call["qScale"])
        new = [
            np.split(given[name].reshape(lengths[-1].sum(), -1), lengths[-1].cumsum()) for name in "kv" if name in given
        ]
        caches = [given[name].copy() for name in ("key_cache", "value_cache") if name in given]
        caches = [untiled(cache) if cache.ndim == 5 else cache for cache in caches]
        expected = []
        for sequence, queries in enumerate(np.split(q, lengths[0].cumsum()[:-1])):
            seen_tokens = [tokens[sequence] for tokens in new]
            if caches:
                end = given["ends"][sequence]
                for cache, tokens in zip(caches, seen_tokens, strict=False):
                    cache[given["layer"][0], sequence, end - len(tokens) : end] = tokens
                seen_tokens = [cache[given["layer"][0], sequence, :end] for cache in caches]
            keys, values = (tokens.reshape(len(tokens), groups, -1) for tokens in seen_tokens)
            by_head = []
            for head in range(heads):
                scores = queries[:, head] @ keys[:, head * groups // heads].T * call["qkScale"]
                scores = scores.clip(call["clampMin"], call["clampMax"]) if call["clampType"] else scores
                scores = scores + self_attention_bias(call, given, sequence, head, *scores.shape)
                by_head.append(softmax(scores) @ values[:, head * groups // heads])
            expected.append(np.hstack(by_head))
        assert_near(y, np.vstack(expected), steps=3)
        for actual, cache in zip(map(as_array, new_caches), caches, strict=False):
            assert np.array_equal(untiled(actual) if actual.ndim == 5 else actual, cache)
        seen |= {(key, call[key]) for key in ("calcType", "maskType", "kvcacheCfg", "clampType")}
    assert len(seen) >= {"Ascend910B": 13, "Ascend310P": 10}.get(soc, 6)


def test_a_small_triangle_stands_for_causal_attention_at_any_length():
    params = {"headNum": 2, "calcType": 3, "maskType": 1, "isTriuMask": 1, "qkScale": 0.25}
    _, given, (y,) = run(row_of("SelfAttention", params, "h:200,2,16 h:200,2,16 h:200,2,16 h:128,128 i32:1"))
    q, k, v = (torch.tensor(given[name]).transpose(0, 1) for name in "qkv")
    assert_near(y, torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(0, 1))


@pytest.mark.parametrize("ignored", [{"qScale": 0.2}, {"clampType": 1, "clampMax": 0.1}])
def test_the_encoder_ignores_the_options_of_the_cache_modes(ignored):
    params, tensors = {"headNum": 1, "calcType": 3, "seqLen": [1, 7]}, "h:8,16 h:8,16 h:8,16 i32:2"
    plain, with_option = (run(row_of("SelfAttention", {**params, **option}, tensors)) for option in ({}, ignored))
    assert list(plain.inputs["lengths"]) == [1, 7]
    assert torch.equal(with_option.results[0], plain.results[0])


def paged_tokens(call, given, name, sequence, length):
    """[length, heads, head size]"""
    cache = given[f"{name}_cache"]
    cache = untiled(cache) if call["tiled"] else cache.swapaxes(1, 2) if call["inputLayout"] else cache
    tokens = np.concatenate([cache[block] for block in given["block_tables"][sequence]])[:length]
    assert len(tokens) == length
    tokens = tokens.reshape(length, -1)
    if call["quantType"] == 1:
        width = tokens.shape[1]
        own = slice(sequence * width % given["key_scale"].size, None)
        offset = given[f"{name}_offset"][own][:width] if call["hasQuantOffset"] else 0
        tokens = (tokens + offset) * unpacked(given[f"{name}_scale"])[own][:width]
    return tokens.reshape(length, 1 if call["compressType"] else call["groups"], -1)


@pytest.mark.parametrize("soc", SOCS)
def test_paged_attention_query_by_query(soc):
    seen = set()
    for call, given, (y,) in drawn_calls("PagedAttention", {SOCS[0]: 100, SOCS[1]: 30}.get(soc, 8), soc):
        per_token = call["groups"] if call["compressType"] else 1
        queries, expected, row = given["query"].reshape(len(y) * per_token, -1, given["query"].shape[2]), [], 0
        assert "running" not in given or np.array_equal(given["running"], given["lengths"] > 0)
        for sequence, length in enumerate(given["lengths"]):
            count = given["query_lengths"][sequence] if call["calcType"] else min(length, 1)
            for step in range(count):
                keys = paged_tokens(call, given, "key", sequence, length)
                combined = call["mlaVHeadSize"]
                values = keys[..., :combined] if combined else paged_tokens(call, given, "value", sequence, length)
                for index, query in enumerate(queries[row]):
                    head, group = (
                        sequence % per_token * len(queries[row]) + index,
                        index * keys.shape[1] // len(queries[row]),
                    )
                    scores = keys[:, group] @ query * (given["key_scale"][head] if call["quantType"] > 1 else 1)
                    if "score_offsets" in given:
                        scores = scores + given["score_offsets"][given["block_tables"][sequence]].ravel()[:length]
                    scores = scores * call["qkScale"] * (given["log_n"][sequence] if call["scaleType"] else 1)
                    if call["maskType"] == 4 or (call["maskType"] == 1 and call["calcType"]):
                        scores[length - count + step + 1 :] = -np.inf
                    elif call["maskType"]:
                        scores += mask_plane(call, given, sequence // per_token, head)[
                            row * (call["maskType"] == 3), :length
                        ]
                    weights = softmax(scores)
                    if call["quantType"] > 1:
                        gain = given["weight_scale"][head] if call["quantType"] == 2 else 127
                        steps = np.rint((weights / weights.max() * gain).astype(np.float16))
                        weights = (
                            steps * weights.max() * given["value_scale"][head] / (1 if call["quantType"] == 2 else 127)
                        )
                    expected.append(weights @ values[:, group])
                row += 1
        assert_near(y.flatten(0, 1)[: len(expected)], expected, steps=3)
        keys = ("maskType", "quantType", "compressType", "calcType", "scaleType", "inputLayout", "batchRunStatusEnable")
        seen |= {(key, call[key]) for key in (*keys, "mlaVHeadSize") if call[key]}
    assert len(seen) >= {"Ascend910B": 13, "Ascend310P": 6}.get(soc, 0)


def test_sequences_get_blocks_of_their_own_while_the_cache_lasts():
    row = row_of(
        "PagedAttention", {"headNum": 1, "kvHeadNum": 1, "qkScale": 1}, "h:3,1,8 h:12,16,1,8 h:12,16,1,8 i32:3,4 i32:3"
    )
    given = run(row).inputs
    assert sorted(given["block_tables"].ravel()) == list(range(12)) != list(given["block_tables"].ravel())
    assert given["lengths"].max() == 64


def test_alibi_slopes_for_a_head_count_that_is_no_power_of_two():
    assert alibi_slopes(6).tolist() == pytest.approx([1 / 4, 1 / 16, 1 / 64, 1 / 256, 1 / 2, 1 / 8])


@pytest.mark.parametrize(
    ("params", "tensors", "mode"),
    [
        ({"calcType": 3, "mlaVHeadSize": 8}, "h:4,1,16 h:4,1,16 i32:1", "mlaVHeadSize"),
        ({"calcType": 3, "inputLayout": 1}, "b:1,1,4,16 b:1,1,4,16 b:1,1,4,16 i32:1", "inputLayout"),
        ({"calcType": 3, "maskType": 4}, "b:4,1,16 b:4,1,16 b:4,1,16 b:256,256 i32:1 f:1", "maskType 4"),
        ({"calcType": 3, "maskType": 1, "kernelType": 1}, "h:4,1,16 h:4,1,16 h:4,1,16 h:4,4 i32:1", "kernelType 1"),
        (
            {"calcType": 4, "maskType": 9, "isTriuMask": 1, "kernelType": 1},
            "h:4,1,16 h:2,16,1,16 h:2,16,1,16 i32:1,2 i32:1 i32:1",
            "calcType 4",
        ),
    ],
)
def test_a_mode_with_no_reference_is_refused_by_name(params, tensors, mode):
    with pytest.raises(Unsupported, match=mode):
        run(row_of("SelfAttention", {"headNum": 1, **params}, tensors))


def test_fa_update_weighs_the_parts_without_overflow():
    row = row_of("FaUpdate", {"sp": 3}, "f:3,20 f:3,20,8")
    _, given, (y,) = run(replace(row, inputs=(replace(row.inputs[0], bounds=(95, 100)), row.inputs[1])))
    assert_near(y, np.einsum("rs,srd->rd", softmax(given["log_sum_exps"].T), given["partial"]), steps=8)
