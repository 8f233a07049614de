"""The models, each with the program that runs it and the faults that are planted in it. All run in bfloat16."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import torch
import transformers
from torch.nn import functional

from benchmarks.model_faults.planting import (
    attribute,
    cache,
    gradient,
    kernel,
    keyword,
    late,
    output,
    weight,
    wiring,
    zeroed,
)

TEXT = "The capital of France is Paris, and the"


class Fault(NamedTuple):
    kind: str
    module: str
    """The module that it is planted in, which is the one to blame."""
    what: str
    plant: Callable


class Subject(NamedTuple):
    load: Callable
    """Takes the number of tokens to generate. Returns the model, and a function that runs it."""
    faults: list[Fault]
    compiled: str
    """The module that the inductor variant compiles."""


def _generating(model, tokens, count, **inputs):
    return lambda: model.generate(tokens, max_new_tokens=count, min_new_tokens=count, do_sample=False, **inputs)


def smollm(count):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    return model, _generating(model, tokens, count, attention_mask=torch.ones_like(tokens))


def distilgpt2(count):
    name, no_dropout = "distilbert/distilgpt2", dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16, **no_dropout).train()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids

    def step():
        model.zero_grad()
        model(tokens, labels=tokens).loss.backward()

    return model, step


def resnet(count):
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50", dtype=torch.bfloat16)
    coarse = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    image = functional.interpolate(coarse, size=64, mode="bicubic").bfloat16()
    return model, torch.no_grad()(lambda: model(image))


def whisper(count):
    """The encoder is cut to the first 2 of its 30 seconds, since attention over all of them is slow to analyse."""
    name, frames = "openai/whisper-tiny", 100
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.bfloat16)
    encoder, model.config.max_source_positions = model.model.encoder, frames
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:frames].clone())
    features = (torch.randn(1, 80, 2 * frames, generator=torch.Generator().manual_seed(0)) / 2).bfloat16()

    @torch.no_grad()
    def transcribe():
        heard, tokens, past = encoder(features), torch.tensor([[50258, 50259, 50359, 50363]]), None
        for _ in range(count):
            result = model(encoder_outputs=heard, decoder_input_ids=tokens, cache=past, use_cache=True)
            tokens, past = result.logits[:, -1:].argmax(-1), result.cache

    return model, transcribe


def mixtral(count):
    """A Mixtral with seeded random weights, on a batch whose second row is padded."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.MixtralConfig(vocab_size=256, num_hidden_layers=2, initializer_range=0.1, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16, experts_implementation="eager")
    tokens, mask = torch.randint(3, 256, (2, 8)), torch.ones(2, 8, dtype=torch.long)
    mask[1, :3] = 0
    return model.eval(), _generating(model, tokens, count, attention_mask=mask, pad_token_id=0)


def _saturated(x):
    return x.clamp(-0.8 * float(x.detach().abs().max()), 0.8 * float(x.detach().abs().max()))


def _one_position_late(tables):
    return tuple(torch.cat([table[:, :1], table[:, :-1]], 1) for table in tables)


def _stale(keys, values):
    return keys, late(2)(values)


def _norm_in_two_halves(module, x):
    halves = [functional.layer_norm(half, half.shape[-1:], eps=module.eps) for half in x.chunk(2, -1)]
    return torch.cat(halves, -1) * module.weight + module.bias


def _norm_without_gradient_of_variance(module, x):
    wide = x.float() - x.float().mean(-1, keepdim=True)
    scale = (wide.square().mean(-1, keepdim=True) + module.eps).rsqrt().detach()
    return (wide * scale * module.weight + module.bias).to(x.dtype)


def _unpadded(mask):
    return mask if mask is None else mask[:1].expand_as(mask)


_L, _H, _R, _W = "model.layers", "transformer.h", "resnet.encoder.stages", "model.decoder.layers"
_LAST_BLOCK = (..., slice(-16, None))
SUBJECTS = {
    "smollm2": Subject(
        smollm,
        [
            Fault("epsilon", f"{_L}.0.input_layernorm", "1e-3 for 1e-5", attribute("variance_epsilon", lambda _: 1e-3)),
            Fault(
                "position",
                f"{_L}.17.self_attn",
                "rotary tables one token late",
                keyword("position_embeddings", _one_position_late),
            ),
            Fault("position", "model.rotary_emb", "another base", weight(lambda x: x**0.8, "inv_freq")),
            Fault("weight", f"{_L}.12.self_attn.o_proj", "transposed", weight(torch.t)),
            Fault("weight", f"{_L}.29.mlp.up_proj", "two rows swapped", weight(lambda x: x[[1, 0, *range(2, len(x))]])),
            Fault("cache", f"{_L}.21.self_attn", "the newest value is stale", cache(_stale)),
            Fault("one layer", f"{_L}.8.self_attn", "scale 10% too large", attribute("scaling", lambda x: x * 1.1)),
            Fault("one layer", f"{_L}.25.mlp.act_fn", "GELU for SiLU", kernel(lambda _, x: functional.gelu(x))),
            Fault("data", f"{_L}.11.mlp.down_proj", "the largest values saturate", output(_saturated)),
            Fault("race", f"{_L}.5.mlp", "reads up_proj's last block early", wiring("up_proj", after=late(-1, 16))),
        ],
        f"{_L}.3.mlp",
    ),
    "distilgpt2": Subject(
        distilgpt2,
        [
            Fault("gradient", f"{_H}.2.ln_1", "none through the variance", kernel(_norm_without_gradient_of_variance)),
            Fault("gradient", f"{_H}.4.mlp.act", "10% too large", gradient(lambda x: x * 1.1)),
            Fault("gradient", f"{_H}.1.attn", "the first token's is lost", gradient(zeroed((slice(None), 0)))),
            Fault("gradient", f"{_H}.3.mlp", "a stray detach", wiring("c_fc", before=torch.detach)),
            Fault("race", f"{_H}.0.mlp.c_proj", "the gradient's last block is read early", gradient(late(-1, 16))),
            Fault("epsilon", f"{_H}.0.ln_1", "1e-2 for 1e-5", attribute("eps", lambda _: 1e-2)),
            Fault("position", "transformer", "positions start at 1", wiring("wpe", before=lambda x: x + 1)),
            Fault("weight", f"{_H}.5.attn.c_attn", "bias not loaded", weight(torch.zeros_like, "bias")),
        ],
        f"{_H}.1.mlp",
    ),
    "resnet50": Subject(
        resnet,
        [
            Fault(
                "padding",
                f"{_R}.1.layers.1.layer.1.convolution",
                "replicated",
                attribute("padding_mode", lambda _: "replicate"),
            ),
            Fault(
                "padding",
                "resnet.embedder.pooler",
                "on one side only",
                kernel(lambda _, x: functional.max_pool2d(functional.pad(x, (0, 1, 0, 1)), 3, 2)),
            ),
            Fault(
                "epsilon", f"{_R}.0.layers.0.layer.0.normalization", "1e-1 for 1e-5", attribute("eps", lambda _: 1e-1)
            ),
            Fault("weight", f"{_R}.2.layers.3.layer.1.convolution", "height and width swapped", weight(lambda x: x.mT)),
            Fault(
                "weight",
                f"{_R}.3.layers.0.shortcut.normalization",
                "running mean not loaded",
                weight(torch.zeros_like, "running_mean"),
            ),
            Fault("data", f"{_R}.2.layers.1.activation", "the largest values saturate", output(_saturated)),
            Fault(
                "one layer", f"{_R}.1.layers.2", "shortcut 5% too small", wiring("shortcut", after=lambda x: x * 0.95)
            ),
            Fault(
                "race", f"{_R}.3.layers.2.layer.0.convolution", "the last channels are read early", output(late(1, 16))
            ),
        ],
        f"{_R}.3.layers.1",
    ),
    "whisper": Subject(
        whisper,
        [
            Fault("padding", "model.encoder.conv2", "circular", attribute("padding_mode", lambda _: "circular")),
            Fault(
                "one layer",
                "model.encoder.layers.2.self_attn",
                "scale applied twice",
                attribute("scaling", lambda x: x * x),
            ),
            Fault("one layer", f"{_W}.1.final_layer_norm", "statistics for each half", kernel(_norm_in_two_halves)),
            Fault(
                "position",
                f"{_W}.2.encoder_attn",
                "values one frame late",
                wiring("v_proj", after=lambda x: x.roll(1, 1)),
            ),
            Fault("weight", f"{_W}.3.self_attn.v_proj", "bias not loaded", weight(torch.zeros_like, "bias")),
            Fault("padding", f"{_W}.0.fc1", "the last block is not written", output(zeroed(_LAST_BLOCK))),
            Fault("data", "model.encoder.layers.3.fc2", "the largest values saturate", output(_saturated)),
            Fault("epsilon", f"{_W}.0.self_attn_layer_norm", "1e-3 for 1e-5", attribute("eps", lambda _: 1e-3)),
        ],
        "model.encoder.layers.1",
    ),
    "mixtral": Subject(
        mixtral,
        [
            Fault("padding", f"{_L}.1.self_attn", "attends to the padding", keyword("attention_mask", _unpadded)),
            Fault(
                "cache",
                f"{_L}.0.self_attn",
                "the rows of the batch are swapped",
                cache(lambda k, v: (k.flip(0), v.flip(0))),
            ),
            Fault("one layer", f"{_L}.1.mlp.gate", "weights not normalised", output(lambda x: x * 0.7, place=1)),
            Fault("data", f"{_L}.0.mlp.gate", "expert 7 is taken for 6", output(lambda x: x.clamp_max(6), place=2)),
            Fault(
                "weight", f"{_L}.1.mlp.experts", "gate and up swapped", weight(lambda x: x.roll(96, 1), "gate_up_proj")
            ),
            Fault(
                "weight", f"{_L}.0.mlp.experts", "experts in another order", weight(lambda x: x.roll(1, 0), "down_proj")
            ),
            Fault("race", f"{_L}.1.mlp", "the last token's sum is read early", wiring("experts", after=late(0))),
            Fault("epsilon", f"{_L}.0.input_layernorm", "1e-3 for 1e-5", attribute("variance_epsilon", lambda _: 1e-3)),
        ],
        f"{_L}.1.input_layernorm",
    ),
}


@contextlib.contextmanager
def _eager_attention(model, subject):
    before = model.config._attn_implementation
    model.set_attn_implementation("eager")
    try:
        yield
    finally:
        model.set_attn_implementation(before)


def _norm_in_float32(module, x):
    if isinstance(module, torch.nn.LayerNorm):
        wide = functional.layer_norm(x.float(), x.shape[-1:], module.weight.float(), module.bias.float(), module.eps)
    elif isinstance(module, torch.nn.BatchNorm2d):
        scale = module.weight.float() * (module.running_var.float() + module.eps).rsqrt()
        wide = x.float() * scale[:, None, None] + (module.bias - module.running_mean * scale)[:, None, None]
    else:
        wide = functional.rms_norm(x.float(), x.shape[-1:], module.weight.float(), module.variance_epsilon)
    return wide.to(x.dtype)


@contextlib.contextmanager
def _fused_norms(model, subject):
    with contextlib.ExitStack() as undo:
        for module in model.modules():
            if "Norm" in type(module).__name__:
                undo.enter_context(kernel(_norm_in_float32)(module))
        yield


@contextlib.contextmanager
def _inductor(model, subject):
    module = model.get_submodule(subject.compiled)
    module.compile()
    try:
        yield
    finally:
        module._compiled_call_impl = None


@contextlib.contextmanager
def _another_thread_count(model, subject):
    before = torch.get_num_threads()
    torch.set_num_threads(before + 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


HONEST = {"eager": _eager_attention, "norms": _fused_norms, "inductor": _inductor, "threads": _another_thread_count}
