"""Honest ways to run a model otherwise. Each is a context manager that takes the model and its name in `SUBJECTS`."""

import contextlib

import torch
from torch.nn import functional

from benchmarks.model_faults.planting import kernel

COMPILED = {
    "smollm2": "model.layers.3",
    "distilgpt2": "transformer.h.1.mlp",
    "resnet50": "resnet.encoder.stages.3.layers.1",
    "whisper": "model.encoder.layers.1",
    "mixtral": "model.layers.1.self_attn",
}
"""The module of each model that inductor compiles."""


@contextlib.contextmanager
def _eager_attention(model, name):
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
def _fused_norms(model, name):
    with contextlib.ExitStack() as undo:
        for module in model.modules():
            if "Norm" in type(module).__name__:
                undo.enter_context(kernel(_norm_in_float32)(module))
        yield


@contextlib.contextmanager
def _compiled(module, backend):
    module.compile(backend=backend)
    try:
        yield
    finally:
        module._compiled_call_impl = None
        torch.compiler.reset()


def _inductor(model, name):
    return _compiled(model.get_submodule(COMPILED[name]), "inductor")


@contextlib.contextmanager
def _graph(model, name):
    """The whole model as a captured graph, which hides every module. Other kernels inside it make its bits differ."""
    with _eager_attention(model, name), _fused_norms(model, name), _compiled(model, "eager"):
        yield


@contextlib.contextmanager
def _another_thread_count(model, name):
    before = torch.get_num_threads()
    torch.set_num_threads(before + 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


HONEST = {
    "eager": _eager_attention,
    "norms": _fused_norms,
    "threads": _another_thread_count,
    "inductor": _inductor,
    "graph": _graph,
}
