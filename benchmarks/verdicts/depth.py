"""How small a fault the verdict sees in one attention block, in four layers, and in a whole language model.

python -m benchmarks.verdicts.depth [--dtype NAME] [--no-inductor]

Needs transformers, and downloads SmolLM2-135M. The reference is the model's eager code. Exits with 1 if an honest run
fails, or if zeros, noise or the target gain pass.
"""

import argparse
import sys
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.trial_kernels.trial import Trial

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The bundle holds every input, so the host needs no model."
TARGET_GAINS = {"bfloat16": 1.25, "float16": 1.05, "float32": 1.001}
BLOCK_GAIN = 1.05


def subjects(model, tokens):
    """Each subject's name, its function, and the input that it has in the model."""
    inner = model.model
    states = model(tokens, output_hidden_states=True, use_cache=False).hidden_states
    angles = inner.rotary_emb(states[0], torch.arange(tokens.shape[1])[None])
    mask = torch.full((1, 1, tokens.shape[1], tokens.shape[1]), -torch.inf, dtype=model.dtype).triu(1)

    def block(x):
        return inner.layers[17].self_attn(x, position_embeddings=angles, attention_mask=mask)[0]

    def four_layers(x):
        for layer in inner.layers[:4]:
            x = layer(x, position_embeddings=angles, attention_mask=mask)
        return x

    return {
        "attention block": (block, inner.layers[17].input_layernorm(states[17])),
        "four layers": (four_layers, states[0]),
        "logits": (lambda ids: model(ids, use_cache=False).logits, tokens),
    }


def least_failing_gain(trial, output):
    """To within a tenth, by bisection."""
    low, high = 1e-8, 1.0
    while high > 1.1 * low:
        middle = (low * high) ** 0.5
        fails = trial.findings((output.double() * (1 + middle)).to(output.dtype))[0].problem
        low, high = (low, middle) if fails else (middle, high)
    return high


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dtype", action="append", choices=TARGET_GAINS)
    parser.add_argument("--no-inductor", action="store_true", help="spares the minutes that compiling takes")
    options = parser.parse_args()
    tokens, wrong = AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids, []
    print("| Output | dtype | Budget used by honest runs | Least gain that fails | Seconds to calibrate |")
    print("|---|---|---|--:|--:|")
    for dtype in options.dtype or TARGET_GAINS:
        eager, fused = (
            subjects(AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype, attn_implementation=kind), tokens)
            for kind in ("eager", "sdpa")
        )
        for name, (reference, x) in eager.items():
            start = time.process_time()
            trial = Trial(reference, x)
            seconds, output = time.process_time() - start, trial.plain[0]
            honest = {"eager": output, "SDPA": fused[name][0](x)}
            if not options.no_inductor:
                honest["inductor"] = torch.compile(fused[name][0])(x)
            gain = TARGET_GAINS[dtype] if name == "logits" else min(TARGET_GAINS[dtype], BLOCK_GAIN)
            faulty = {"zeros": output * 0, "noise": torch.randn_like(output) * 100, "gain": output * gain}
            findings = {kind: trial.findings(given)[0] for kind, given in (honest | faulty).items()}
            wrong += [(name, dtype, kind) for kind, x in findings.items() if bool(x.problem) == (kind in honest)]
            used = ", ".join(f"{kind} {findings[kind].used:.0%}" for kind in honest)
            least = 1 + least_failing_gain(trial, output)
            print(f"| {name} | {dtype} | {used} | {least:.6f} | {seconds:.1f} |", flush=True)
    for name, dtype, kind in wrong:
        print(f"wrongly judged: {kind}, {name}, {dtype}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
