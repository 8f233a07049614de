"""The faults of each model. Each restates the mistake that a real commit fixed, in one module of that model.

The commits are vllm-ascend's where no other project is named. It only serves models, so the wrong gradients come from
projects that train them, as do the wrong epsilons. Where a commit gives no size for its error, we chose one.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional

from benchmarks.model_faults.planting import (
    attribute,
    cache,
    filled,
    gradient,
    kernel,
    keyword,
    late,
    output,
    weight,
    wiring,
)


class Fault(NamedTuple):
    kind: str
    module: str
    """The module that it is planted in, which is the one to blame."""
    what: str
    commit: str
    """The fix that it is modelled on."""
    plant: Callable


def _epsilon(module, value, name="eps"):
    what = f"the kernel gets {value:g} for 1e-5"
    return Fault("epsilon", module, what, "op-plugin 089463618", attribute(name, lambda _: value))


def _tables_for_neighbouring_pairs(tables):
    return tuple(table.chunk(2, -1)[0].repeat_interleave(2, -1) for table in tables)


def _second_half_not_rotated(tables):
    second_half = (..., slice(tables[0].shape[-1] // 2, None))
    return filled(second_half, 1)(tables[0]), filled(second_half, 0)(tables[1])


def _angles_in_16_bits(module, x, position_ids):
    angles = (position_ids[..., None].to(x.dtype) * module.inv_freq.to(x.dtype)).repeat(1, 1, 2)
    return angles.cos(), angles.sin()


def _weight_from_before_an_update(module, x):
    noise = torch.randn(module.weight.shape, generator=torch.Generator().manual_seed(0))
    return functional.linear(x, (module.weight * (1 + 0.02 * noise)).to(x.dtype))


def _without_bias(module, x):
    return functional.linear(x, module.weight)


def _norm_in_two_halves(module, x):
    halves = [functional.layer_norm(half, half.shape[-1:], eps=module.eps) for half in x.chunk(2, -1)]
    return torch.cat(halves, -1) * module.weight + module.bias


class _NormWhoseBackwardMixesRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, eps):
        normed = functional.layer_norm(x, x.shape[-1:], eps=eps)
        ctx.save_for_backward(normed, (x.var(-1, correction=0, keepdim=True) + eps).rsqrt())
        return normed

    @staticmethod
    def backward(ctx, upstream):
        normed, scale = ctx.saved_tensors
        return (upstream - (upstream.sum() + normed * (upstream * normed).sum()) / normed.shape[-1]) * scale, None


def _norm_whose_backward_mixes_rows(module, x):
    return (_NormWhoseBackwardMixesRows.apply(x.float(), module.eps) * module.weight + module.bias).to(x.dtype)


def _weight_gradient_from_another_input(module, x):
    wrong = x.detach().relu() @ module.weight
    right = torch.addmm(module.bias, x.flatten(0, 1), module.weight.detach()).view(wrong.shape)
    return right + (wrong - wrong.detach())


def _pool_that_reads_its_padding(module, x):
    return functional.max_pool2d(functional.pad(x, (1, 1, 1, 1), mode="circular"), 3, 2)


def _unpadded(mask):
    return mask if mask is None else mask[:1].expand_as(mask)


def _wrong_for_one_token(x):
    return filled(_LAST_BLOCK, 0)(x) if x.shape[1] == 1 else x


_L, _H, _R, _W = "model.layers", "transformer.h", "resnet.encoder.stages", "model.decoder.layers"
_LAST_BLOCK, _FIRST_SLOT = (..., slice(-16, None)), (..., 0, slice(None))
# fmt: off
FAULTS = {
    "smollm2": [
        _epsilon(f"{_L}.0.input_layernorm", 1e-3, "variance_epsilon"),
        Fault("position", f"{_L}.17.self_attn", "rotary tables in the other style", "c1392a6ce",
              keyword("position_embeddings", _tables_for_neighbouring_pairs)),
        Fault("position", f"{_L}.8.self_attn", "the second half of each head is not rotated", "48b624e4c",
              keyword("position_embeddings", _second_half_not_rotated)),
        Fault("position", "model.rotary_emb", "its tables are worked out in 16 bits", "77e1e1fc6",
              kernel(_angles_in_16_bits)),
        Fault("weight", f"{_L}.12.self_attn.o_proj", "transposed once too often", "42774df74", weight(torch.t)),
        Fault("weight", f"{_L}.29.mlp.up_proj", "the kernel keeps a copy from before a 2% update", "09682e075",
              kernel(_weight_from_before_an_update)),
        Fault("cache", f"{_L}.21.self_attn", "a decode step does not see its own key", "911ea2fca",
              cache(lambda keys, values: (keys[:, :, :-1], values[:, :, :-1]))),
        Fault("one layer", f"{_L}.25.mlp.act_fn", "another model's activation", "eb0ce34e9",
              kernel(lambda _, x: functional.gelu(x))),
        Fault("data", f"{_L}.11.mlp", "a SwiGLU limit that is not the model's", "a348d4e23",
              wiring("up_proj", after=lambda x: x.clamp(-10, 10))),
        Fault("race", f"{_L}.5.mlp", "up_proj's last block is overwritten", "a1f7d1f37",
              wiring("up_proj", after=late(-1, 16))),
    ],
    "distilgpt2": [
        Fault("gradient", f"{_H}.2.ln_1", "its sums run over all the rows of a block", "FlagGems 3dd5b0665",
              kernel(_norm_whose_backward_mixes_rows)),
        Fault("gradient", f"{_H}.4.mlp.act", "it lacks a factor, and is 10% too large",
              "flash-linear-attention b9bdbcf26", gradient(lambda x: x * 1.1)),
        Fault("gradient", f"{_H}.1.mlp.c_proj", "the weight's comes from a wrongly recomputed input",
              "flash-linear-attention 674f08521", kernel(_weight_gradient_from_another_input)),
        Fault("gradient", f"{_H}.3.mlp", "one of its operators has no backward", "op-plugin 4c16dd051",
              wiring("c_fc", before=torch.detach)),
        Fault("race", f"{_H}.0.mlp.c_proj", "the gradient is read before its copy has ended", "e04a5e3dd",
              gradient(late(-1, 16))),
        _epsilon(f"{_H}.0.ln_1", 1e-2),
        Fault("position", "transformer", "positions are read with the wrong stride", "9766cf912",
              wiring("wpe", before=lambda x: 2 * x)),
        Fault("weight", f"{_H}.5.attn.c_attn", "reordered along the wrong axis", "dc960e798",
              weight(lambda x: x.roll(32, 0))),
    ],
    "resnet50": [
        Fault("padding", f"{_R}.1.layers.1.layer.1.convolution", "it is not filled with zeros", "663df86a9",
              attribute("padding_mode", lambda _: "replicate")),
        Fault("padding", "resnet.embedder.pooler", "what lies past the edge is not masked", "bf5848d0f",
              kernel(_pool_that_reads_its_padding)),
        _epsilon(f"{_R}.0.layers.0.layer.0.normalization", 1e-1),
        Fault("weight", f"{_R}.2.layers.3.layer.1.convolution", "reloaded in another layout", "032b3f4a0",
              weight(lambda x: x.mT)),
        Fault("weight", f"{_R}.3.layers.0.shortcut.normalization", "a buffer is not restored", "032b3f4a0",
              weight(torch.zeros_like, "running_mean")),
        Fault("data", f"{_R}.2.layers.1.activation", "a limit that is not the model's", "a348d4e23",
              output(lambda x: x.clamp_max(0.8 * float(x.max())))),
        Fault("one layer", f"{_R}.1.layers.2", "it adds another part of the residual", "70f69d9a3",
              wiring("shortcut", after=lambda x: x.roll(1, 2))),
        Fault("race", f"{_R}.3.layers.2.layer.0.convolution", "the last channels are read too early", "e04a5e3dd",
              output(late(1, 16))),
    ],
    "whisper": [
        Fault("padding", "model.encoder.conv2", "it starts from a stale state", "663df86a9",
              attribute("padding_mode", lambda _: "circular")),
        Fault("one layer", "model.encoder.layers.2.self_attn", "the scale is fixed at 1", "2a77209ac",
              attribute("scaling", lambda _: 1.0)),
        Fault("one layer", f"{_W}.1.final_layer_norm", "it normalises over another width", "77c127400",
              kernel(_norm_in_two_halves)),
        Fault("cache", f"{_W}.2.encoder_attn", "the values go to the wrong slots", "06ec136f0",
              wiring("v_proj", after=lambda x: x.roll(1, 1))),
        Fault("one layer", f"{_W}.3.self_attn.v_proj", "the bias is not added", "a83759948", kernel(_without_bias)),
        Fault("padding", f"{_W}.0.fc1", "the end of its buffer is never written, and holds NaN", "edd724d4d",
              output(filled(_LAST_BLOCK, torch.nan))),
        Fault("data", f"{_W}.3.fc2", "the tiling of a small shape loses a block", "32f577cd3",
              output(_wrong_for_one_token)),
        _epsilon(f"{_W}.0.self_attn_layer_norm", 1e-3),
    ],
    "mixtral": [
        Fault("padding", f"{_L}.1.self_attn", "it attends to the padding", "bf5848d0f",
              keyword("attention_mask", _unpadded)),
        Fault("cache", f"{_L}.0.self_attn", "each request gets another's slots", "50e0e8764",
              cache(lambda keys, values: (keys.flip(0), values.flip(0)))),
        Fault("cache", f"{_L}.1.self_attn", "a dummy run has written to a slot in use", "b9acec8bc",
              cache(lambda keys, values: (filled(_FIRST_SLOT, 0)(keys), filled(_FIRST_SLOT, 0)(values)))),
        Fault("one layer", f"{_L}.1.mlp.gate", "its weights are scaled again", "2a77209ac",
              output(lambda x: x * 0.7, place=1)),
        Fault("one layer", f"{_L}.0.mlp", "the experts' sum is reduced twice", "68a4db555",
              wiring("experts", after=lambda x: 2 * x)),
        Fault("data", f"{_L}.0.mlp.gate", "it counts one expert too few", "b62ed9dd2",
              output(lambda x: x.clamp_max(6), place=2)),
        Fault("weight", f"{_L}.1.mlp.experts", "gate and up are reordered along the wrong axis", "dc960e798",
              weight(lambda x: x.roll(32, 2), "gate_up_proj")),
        Fault("weight", f"{_L}.0.mlp.experts", "every expert gets the first one's tensor", "9f3aa1e70",
              weight(lambda x: x[:1].expand_as(x), "down_proj")),
        Fault("race", f"{_L}.1.mlp", "the last token's sum is read too early", "d20690d02",
              wiring("experts", after=late(0))),
        _epsilon(f"{_L}.0.input_layernorm", 1e-3, "variance_epsilon"),
    ],
}
# fmt: on
