"""Small models, and helpers that record them and replay changed copies in the test's own process."""

import torch
from torch import nn

from examples.tiny_lm.model import WIDTH, TinyLm, tokens_of
from goldenstore.modules.blocks import capture_modules, replay_modules
from goldenstore.modules.programs import add_free_pass


def tiny_lm(dtype=torch.bfloat16):
    torch.manual_seed(0)
    return TinyLm().to(dtype)


@torch.no_grad()
def decoding(model):
    cache = {}
    return [model(tokens_of(text), cache) for text in ("one fa", "u", "l")]


def training(model):
    tokens = tokens_of("one fault")
    nn.functional.cross_entropy(model(tokens[:, :-1], {})[0].float(), tokens[0, 1:]).backward()


def record(path, model, program):
    with capture_modules(path) as report:
        program(model)
    return report


def replay(path, model, program, device="cpu", both=False, **options):
    with replay_modules(path, device=device, **options) as report:
        program(model)
    if both:
        with replay_modules(path, device=device, substitute=False, **options) as free:
            program(model)
        add_free_pass(report, free)
    assert report.complete, report.stopped_by
    return report


def blamed(report):
    return {result.module for result in report.bad()}


def override(module, **methods):
    """Gives one module other methods, as a port's subclass would."""
    module.__class__ = type(type(module).__name__, (type(module),), methods)


class Experts(nn.Module):
    """A mixture of experts that calls only the experts which some token chose."""

    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(WIDTH, 4, bias=False)
        self.experts = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def route(self, scores):
        return scores.topk(2)

    def forward(self, x):
        weights, chosen = self.route(self.gate(x).float().softmax(-1))
        output = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            rows, ranks = torch.where(chosen == number)
            if len(rows):
                output.index_add_(0, rows, expert(x[rows]) * weights[rows, ranks, None].to(x.dtype))
        return output


class Residual(nn.Module):
    """A block of a ResNet, which works in place and calls one module twice."""

    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(4, 4, 3, padding=1) for _ in range(2))
        self.norm, self.relu = nn.BatchNorm2d(4), nn.ReLU(inplace=True)

    def forward(self, x):
        y = self.conv2(self.relu(self.norm(self.conv1(x))))
        y += x
        return self.relu(y)
