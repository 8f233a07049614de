"""The attention modes whose kernels are coarse on purpose: such a kernel passes, and a wrong one still fails."""

import dataclasses

import pytest
import torch

from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.sources.suites.drafting import draft_case
from goldenstore.recorders.sources.suites.grammar import read_suite
from tests.recorders.references.torch_npu.calls import FUSED, suite_cases
from tests.recorders.references.torch_npu.oracles.numbers import nibbles
from tests.support import replay_case


def recorded(spec):
    return record_draft(draft_case(dataclasses.replace(spec, grad=None), seed=0))


def built_in(name, case):
    return recorded(next(spec for spec in suite_cases(f"torch_npu.{name}") if spec.name == case))


def written(tmp_path, text):
    (tmp_path / "suite.yaml").write_text(text)
    return recorded(read_suite(tmp_path / "suite.yaml")[0])


def online_softmax(scores, tile, exponential, product):
    """Takes the keys a tile at a time. `product` multiplies a tile's weights by the values of a slice of keys."""
    top, total, output = torch.full_like(scores[..., :1], -torch.inf), 0, 0
    for start in range(0, scores.shape[-1], tile):
        keys = slice(start, start + tile)
        new_top = torch.maximum(top, scores[..., keys].amax(-1, keepdim=True))
        weights, fading = exponential(scores[..., keys] - new_top), (top - new_top).float().exp()
        total, output = total * fading + weights.sum(-1, keepdim=True), output * fading + product(weights, keys)
        top = new_top
    return output / total


def int8_latent_kernel(scales_the_rotary_part=True, steps=127):
    def kernel(query, cache, _, *, query_rope, key_rope, block_table, actual_seq_kvlen, softmax_scale, **more):
        outputs = []
        for b, length in enumerate(actual_seq_kvlen):
            latent, rope = (
                x[block_table[b].long(), 0].transpose(1, 2).flatten(2).flatten(0, 1)[:length].float()
                for x in (cache, key_rope)
            )
            scale = more["dequant_scale_query"][b, 0, :, None] * more["dequant_scale_key"]
            rotary = query_rope[b, 0].float() @ rope.T * (scale if scales_the_rotary_part else 0)

            def product(weights, keys, latent=latent):
                step = weights.amax(-1, keepdim=True) / steps
                return (weights / step).half().round().float() @ latent[keys] * step

            scores = (query[b, 0].float() @ latent.T * scale + rotary) * softmax_scale
            outputs.append(online_softmax(scores, 512, torch.exp, product) * more["dequant_scale_value"])
        return torch.stack(outputs, 1).unsqueeze(2).bfloat16(), torch.zeros(0)

    return kernel


def test_int8_latent_attention_may_round_its_weights_to_127_steps():
    recording = built_in("npu_fused_infer_attention_score_v2", "models-int8-latent")
    honest = replay_case(recording, int8_latent_kernel())
    assert honest.status == "passed", honest.reason
    assert replay_case(recording, int8_latent_kernel(scales_the_rotary_part=False)).status == "failed"
    assert replay_case(recording, int8_latent_kernel(steps=7)).status == "failed"


def in_integer_terms(x, terms, top):
    """Splits each row into a few small integers for each element, as the kernel does to multiply it with a cache."""
    step, total = x.abs().amax(-1, keepdim=True) / top, 0
    for _ in range(terms):
        total, step = total + ((x - total) / step).round() * step, step / (2 * top)
    return total


def int4_kernel(unpack=nibbles, terms=4):
    def kernel(query, key, value, *, actual_seq_lengths_kv, scale, **more):
        outputs = []
        for b, length in enumerate(actual_seq_lengths_kv):
            k, v = (unpack(x)[b, :, :length].float() for x in (key, value))
            k_scale, k_offset, v_scale, v_offset = (
                more[f"{side}_antiquant_{part}"][0].float() for side in ("key", "value") for part in ("scale", "offset")
            )
            q = query[b].float().view(len(k), -1, k.shape[-1]) * k_scale
            weights = ((in_integer_terms(q, terms, 7.49) @ k.mT + q @ k_offset.mT) * scale).softmax(-1)
            outputs.append(((in_integer_terms(weights, terms, 7.49) @ v + v_offset) * v_scale).view(query.shape[1:]))
        return torch.stack(outputs).half(), torch.zeros(0)

    return kernel


def test_an_int4_cache_may_be_multiplied_by_four_int4_terms():
    recording = built_in("npu_fused_infer_attention_score", "int4-cache")
    honest = replay_case(recording, int4_kernel())
    assert honest.status == "passed", honest.reason
    assert replay_case(recording, int4_kernel(terms=2)).status == "failed"
    assert replay_case(recording, int4_kernel(unpack=lambda x: nibbles(x) & 15)).status == "failed"


def approximate_kernel(cubic):
    def exponential(x):
        x = x.clamp(min=-15.086)
        return ((x * (x * (x * cubic + 0.0076485) + 0.12494)).float() + 1) ** 8

    def kernel(query, key, value, lengths, scale, heads, key_heads, *, kernel_type, out):
        q, k, v = (x.transpose(0, 1).float() for x in (query, key, value))
        scores = (q @ k.mT).half() * scale
        result = online_softmax(scores, 128, exponential, lambda weights, keys: weights.half().float() @ v[:, keys])
        out.copy_(result.transpose(0, 1))

    return kernel


def test_the_approximate_exponential_may_be_taken_from_a_running_maximum(tmp_path):
    recording = written(
        tmp_path,
        """
        cases:
          - name: several-tiles
            op: torch_npu._npu_flash_attention_unpad_v2
            args: [&x {shape: [520, 1, 16], dtype: float16, normal: [0, 1]}, *x, *x,
                   {values: [520], dtype: int32, host: true}, 0.5, 1, 1]
            kwargs: {kernel_type: 2, out: {shape: [520, 1, 16], dtype: float16}}
        """,
    )
    honest = replay_case(recording, approximate_kernel(0.00024486))
    assert honest.status == "passed", honest.reason
    assert replay_case(recording, approximate_kernel(0.0002)).status == "failed"


@pytest.mark.parametrize("spoiled", ["workspace", "key"])
def test_a_workspace_may_be_overwritten_but_an_input_may_not(tmp_path, spoiled):
    op = "torch_npu.npu_fused_infer_attention_score"
    recording = written(
        tmp_path,
        f"""
        cases:
          - name: captured
            op: {op}
            args: [&x {{shape: [1, 3, 16], dtype: float16, normal: [0, 1]}}, *x, *x]
            kwargs:
              workspace: {{shape: [64], dtype: uint8, fill: 0}}
              out: [{{shape: [1, 3, 16], dtype: float16}}, {{shape: [1], dtype: float16}}]
        """,
    )

    def kernel(query, key, value, *, workspace, out):
        out[0].copy_(FUSED[op](query, key, value)[0])
        {"workspace": workspace, "key": key}[spoiled].fill_(7)
        return tuple(out)

    result = replay_case(recording, kernel)
    assert result.status == ("passed" if spoiled == "workspace" else "failed"), result.reason
