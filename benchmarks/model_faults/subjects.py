"""The models, in bfloat16. Each function takes a number of tokens, and returns a model and a program that runs it."""

import torch
import transformers
from torch.nn import functional

TEXT = "The capital of France is Paris, and the"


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


SUBJECTS = {"smollm2": smollm, "distilgpt2": distilgpt2, "resnet50": resnet, "whisper": whisper, "mixtral": mixtral}
