"""One fault in a port blames one module, and an honest port none."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from examples.tiny_lm.model import WIDTH, Attention, Layer, Norm
from goldenstore.errors import SourceError
from goldenstore.reports.grouping import group_failures
from tests.goldenstore.modules.ports import blamed, decoding, override, record, replay, tiny_lm, training
from tests.support import write


@pytest.fixture(scope="module")
def decoded(tmp_path_factory):
    path = tmp_path_factory.mktemp("modules") / "decoding.h5"
    record(path, tiny_lm(), decoding)
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("modules") / "training.h5"
    record(path, tiny_lm(), training)
    return path


def fused(model):
    """Makes an honest port: other kernels, float32 inside, and children that are never called."""
    for layer in model.layers:
        override(
            layer.attention,
            attend=lambda _, q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=q.shape[2] > 1),
        )
        override(layer.norm1, forward=lambda self, y: Norm.forward(self, y.float()).to(y.dtype))
    override(model.layers[0].mlp, forward=lambda self, x: self.down(functional.silu(self.up(x).float()).to(x.dtype)))
    return model


def stale(self, k, v, cache):
    keys, values = Attention.remember(self, k, v, cache)
    if k.shape[2] == 1:
        cache[self.layer] = keys, torch.cat([values[:, :, :-1], values[:, :, -2:-1]], 2)
    return keys, values


def nudge_unused_row(model):
    model.embedding.weight.data[1] += 0.01


FAULTS = {
    "epsilon": ("layers.1.norm2", 0, lambda model: setattr(model.layers[1].norm2, "epsilon", 0.1)),
    "stale cache": ("layers.0.attention", 2, lambda model: override(model.layers[0].attention, remember=stale)),
    "wiring": (
        "layers.1",
        0,
        lambda model: override(
            model.layers[1], forward=lambda self, x, cache: Layer.forward(self, x, cache) - 0.05 * x
        ),
    ),
    "fused kernel": (
        "layers.0.mlp",
        0,
        lambda model: override(model.layers[0].mlp, forward=lambda self, x: self.down(functional.gelu(self.up(x)))),
    ),
    "unused weight": ("embedding", 0, nudge_unused_row),
    "shape": ("head", 0, lambda model: override(model.head, forward=lambda self, x: x)),
}


def test_an_honest_port_passes_and_its_drift_is_honest(decoded):
    report = replay(decoded, fused(tiny_lm()), decoding, both=True)
    assert report.summary == {"passed": 81, "skipped": 3} and not report.bad(strict=True)
    root = report.cases[-1]
    assert (root.module, root.step) == ("", 2) and 0 < root.drift < root.honest_drift < 0.05


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_blames_its_module_alone(decoded, name):
    module, step, plant = FAULTS[name]
    plant(model := fused(tiny_lm()))
    report = replay(decoded, model, decoding)
    assert blamed(report) - ({""} if name == "shape" else set()) == {module}
    assert (report.first_bad.module, report.first_bad.step) == (module, step)


def test_a_wrong_weight_is_named_even_if_its_module_is_fused_away(decoded):
    model = tiny_lm()
    mlp = model.layers[1].mlp
    override(mlp, forward=lambda self, x: self.down(self.act(functional.linear(x, self.up.weight, self.up.bias))))
    mlp.up.bias.data.neg_()
    report = replay(decoded, model, decoding)
    assert blamed(report) == {"layers.1.mlp.up"}
    assert report.first_bad.reason == "the weight layers.1.mlp.up.bias differs from the recorded one"


def test_the_second_pass_shows_where_error_builds_up_and_blames_nothing_more(decoded):
    model = tiny_lm()
    model.layers[1].norm2.epsilon = 100.0
    report = replay(decoded, model, decoding, both=True)
    beyond = [result.module for result in report.cases if result.drift > 3 * result.honest_drift]
    assert (beyond[0], beyond[-1], blamed(report)) == ("layers.1.norm2", "", {"layers.1.norm2"})


@pytest.mark.parametrize("epsilon", [1e-5, 0.5])
def test_a_compiled_layer_is_judged_whole(decoded, epsilon):
    model = tiny_lm()
    model.layers[1].norm2.epsilon = epsilon
    # Like a compiled forward, this one is marked as such, and hides the calls inside it.
    forward = lambda self, x, cache: Layer.forward(self, x, cache)  # noqa: E731
    forward._torchdynamo_orig_callable = Layer.forward
    override(model.layers[1], forward=forward)
    report = replay(decoded, model, decoding)
    assert report.summary["skipped"] == 33 and blamed(report) == ({"layers.1"} if epsilon == 0.5 else set())


def merged_and_renamed(order):
    model = tiny_lm()
    for layer in model.layers:
        attention = layer.attention
        attention.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        attention.qkv.weight.data = torch.cat([attention._modules.pop(name).weight for name in order])
        override(attention, project=lambda self, x: self.qkv(x).chunk(3, -1))
        layer.ffn = layer._modules.pop("mlp")
        override(layer, mlp=property(lambda self: self.ffn))
    return model


def test_the_module_map_covers_renamed_and_merged_modules(decoded, tmp_path):
    text = """
        Renamed:
          layers.*.mlp: layers.*.ffn
        merged:
          layers.*.attention.qkv: [layers.*.attention.q, layers.*.attention.k, layers.*.attention.v]
    """
    file = write(tmp_path / "map.yaml", text)
    assert replay(decoded, merged_and_renamed("qkv"), decoding, module_map=file).summary == {"passed": 84}
    report = replay(decoded, merged_and_renamed("qvk"), decoding, module_map=file)
    assert blamed(report) == {"layers.0.attention.qkv", "layers.1.attention.qkv"}
    assert "the weight layers.0.attention.k.weight differs" in report.first_bad.reason


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("renamed: {layers.*.mpl: layers.*.ffn}", "line 1: no recorded module is named layers.*.mpl"),
        ("renamed: {layers.*.mlp: ffn}", "should have the same number of *"),
        ("quantised: {head: int8}", "'int8' is no scheme"),
        ("rename: {}", "unknown key 'rename'"),
        ("[head]", "should be a YAML mapping"),
    ],
)
def test_a_mistake_in_the_module_map_is_refused(decoded, tmp_path, text, message):
    with pytest.raises(SourceError) as raised:
        replay(decoded, tiny_lm(), decoding, module_map=write(tmp_path / "map.yaml", text))
    assert message in str(raised.value)


class Int8Linear(nn.Module):
    def __init__(self, linear, levels):
        super().__init__()
        self.levels, self.bias = levels, linear.bias
        self.scale = linear.weight.float().abs().amax(1, keepdim=True) / levels
        self.weight = (linear.weight.float() / self.scale).round().to(torch.int8)

    def forward(self, x):
        step = x.float().abs().amax(-1, keepdim=True) / self.levels
        return functional.linear((x / step).round() * step, self.weight * self.scale, self.bias.float()).to(x.dtype)


@pytest.mark.parametrize(("levels", "wrong"), [(127, set()), (15, {"layers.0.mlp.down"})])
def test_a_quantised_layer_is_held_to_what_its_scheme_explains(decoded, levels, wrong):
    model = tiny_lm()
    model.layers[0].mlp.down = Int8Linear(model.layers[0].mlp.down, levels)
    report = replay(decoded, model, decoding, both=True)
    assert blamed(report) == wrong
    assert "where w8a8 explains" in next(x for x in report.cases if x.module == "layers.0.mlp.down").notes["quantised"]


def test_honest_gradients_pass_and_the_program_still_gets_its_own(trained):
    model = fused(tiny_lm())
    report = replay(trained, model, training)
    assert report.summary == {"passed": 53, "skipped": 2}
    assert all(weight.grad.any() for weight in model.parameters())


def test_a_wrong_gradient_blames_its_module_alone(trained):
    model = tiny_lm()

    def forward(self, x):
        return self.weight * (x * (x.pow(2).mean(-1, keepdim=True) + self.epsilon).rsqrt().detach())

    override(model.layers[1].norm1, forward=forward)
    assert [result.id for result in replay(trained, model, training).bad()] == ["model/step0/backward/layers.1.norm1"]


def test_failures_are_grouped_under_their_module(decoded):
    model = tiny_lm()
    model.layers[1].norm2.epsilon = 0.1
    (group,) = group_failures(replay(decoded, model, decoding))
    assert "the module layers.1.norm2" in group.fields()["condition"]
