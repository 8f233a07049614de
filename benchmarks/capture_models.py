"""Captures real models, replays them on the CPU, and plants one faulty kernel in each.

python -m benchmarks.capture_models [MODEL ...] [--keep DIR]

Needs transformers, and downloads the models. Prints a Markdown table, and exits with 1 when a target is missed.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.commands import golden
from goldenstore.model.result import PASSING_STATUSES

PROMPT = "The bundle holds every input, so the host that replays it needs no model."


def training_step(model, tokens):
    model.train()
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    return [loss, *(parameter.grad for parameter in model.parameters())]


def generation(model, tokens):
    settings = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    return model.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=2, **settings).logits


def layer_norm_with_sample_variance(x, shape, weight, bias, eps=1e-5):
    return (x - x.mean(-1, keepdim=True)) * (x.var(-1, keepdim=True) + eps).rsqrt() * weight + bias


def silu_from_a_hard_sigmoid(x):
    return x * torch.nn.functional.hardsigmoid(x)


MODELS = {
    "distilbert/distilgpt2": (training_step, "torch.nn.functional.layer_norm", layer_norm_with_sample_variance),
    "HuggingFaceTB/SmolLM2-135M-Instruct": (generation, "torch.nn.functional.silu", silu_from_a_hard_sigmoid),
}


def run_model(name):
    """The program that is captured. Prints a hash of every bit that it computed, and the step's seconds."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name)
    tokens = AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
    torch.manual_seed(0)
    started = time.process_time()
    results = MODELS[name][0](model, tokens)
    seconds, digest = time.process_time() - started, hashlib.sha256()
    for result in results:
        digest.update(result.detach().reshape(-1).view(torch.uint8).numpy().tobytes())
    print(digest.hexdigest(), seconds)


def printed_by(*command):
    digest, seconds = subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, check=True).stdout.split()
    return digest, float(seconds)


def measure(name, folder):
    step, op, fault = MODELS[name]
    bundle, report = folder / f"{Path(name).name}.h5", folder / f"{Path(name).name}.json"
    program = ["-m", "benchmarks.capture_models", "--run", name]
    plain, plain_seconds = printed_by(*program)
    observed, seconds = printed_by("-m", "goldenstore", "capture", "-o", bundle, "--json", report, "--", *program)
    captured = json.loads(report.read_text(encoding="utf-8"))["summary"]
    sound = golden(report.with_suffix(".sound.json"), "replay", bundle, "--device", "cpu")
    kernel = f"{op}={__file__}:{fault.__name__}"
    faulty = golden(report.with_suffix(".faulty.json"), "replay", bundle, "--device", "cpu", "--kernel", kernel)

    unpassed = [case for case in sound if case["status"] not in PASSING_STATUSES]
    changed = [after for before, after in zip(sound, faulty, strict=True) if before["status"] != after["status"]]
    modules = sorted({case.get("notes", {}).get("module", "") for case in changed})
    backward = sum("backward" in case.get("tags", ()) for case in sound)
    print(
        f"| {name}, {step.__name__.replace('_', ' ')} | {len(sound)} ({backward}) | {captured.get('skipped', 0)} "
        f"| {len(sound) - len(unpassed)} | {len(changed)}, in {', '.join(modules)} "
        f"| {'same' if plain == observed else 'CHANGED'} | {seconds / plain_seconds:.1f} "
        f"| {bundle.stat().st_size >> 20} MiB |"
    )
    for case in unpassed:
        print(f"{case['id']} {case.get('tags', [])}: {case['reason']}", file=sys.stderr)
    return (
        plain == observed
        and "error" not in captured
        and all("cpu-inaccurate" in case.get("tags", ()) for case in unpassed)
        and {case["op"] for case in changed} == {op}
        and all(modules)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--keep", type=Path, help="a folder for the bundles and reports")
    parser.add_argument("--run", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run:
        run_model(arguments.run)
        return
    print("| Program | Cases (backward) | Skipped | Pass | Changed by the fault | Results | Slowdown | Bundle |")
    print("|---|---:|---:|---:|---|---|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        met = [measure(name, arguments.keep or Path(folder)) for name in arguments.models]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
