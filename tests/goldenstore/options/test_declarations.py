"""Each declared option means the same on the command line, in Python, in pytest and in a rerun command."""

import dataclasses
import inspect
import shlex

import pytest
import torch

import goldenstore
from goldenstore.errors import GoldenError
from goldenstore.options.declarations import JudgingOptions, RunningOptions
from goldenstore.options.option import options_of
from goldenstore.replay.options import ReplayOptions
from tests.support import golden, record_call, write, write_bundle

DECLARED = {**options_of(RunningOptions), **options_of(JudgingOptions)}

EVERY_OPTION = {
    "device": "npu:3",
    "device_defaults": True,
    "atb_route": "torch_atb",
    "kernels": {"torch.neg": "my kernels.py:neg"},
    "imports": ("a", "b.py"),
    "compile": True,
    "compile_backend": "eager",
    "repeat": 3,
    "timeout": 1.5,
    "standards": ("atb", "calibrated"),
    "rtol": 0.0,
    "atol": 1e-7,
    "widen": "w.yaml",
    "soc": "Ascend950",
}


@pytest.fixture
def received(tmp_path, monkeypatch):
    """The options that each way in hands to the engine, which is stopped before it starts a worker."""
    monkeypatch.chdir(tmp_path)
    write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.ones(1))])
    write(tmp_path / "w.yaml", "widen: [{op: torch.neg, factor: 2}]")
    seen = []

    def stop(options):
        seen.append(dataclasses.replace(options, patterns=(), names={}))
        raise GoldenError("stopped")

    monkeypatch.setattr("goldenstore.api.replaying.replay", lambda _, options: stop(options))
    monkeypatch.setattr("goldenstore.cli.replay.replay", lambda _, options, *rest: stop(options))
    monkeypatch.setattr("goldenstore.pytest_plugin.items.Session", stop)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return seen


def test_replay_bundle_has_a_keyword_for_each_option_and_for_no_other():
    keywords = set(inspect.signature(goldenstore.replay_bundle).parameters)
    assert keywords - {"bundles", "select", "exclude", "waivers"} == set(DECLARED) == set(EVERY_OPTION)


@pytest.mark.parametrize("given", [{}, EVERY_OPTION], ids=["defaults", "every option"])
def test_every_way_in_gives_the_same_options(received, given):
    with pytest.raises(GoldenError, match="stopped"):
        goldenstore.replay_bundle("b.h5", **given)
    (asked,) = received
    values = {**vars(asked), **vars(asked.judging)}
    assert {name: values[name] for name in DECLARED} == {name: one.default for name, one in DECLARED.items()} | given

    rerun = shlex.split(asked.rerun_command("b.h5", "call"))
    golden(*rerun[1:])
    pytest.main(["-p", "goldenstore.pytest_plugin", *(word.replace("--", "--golden-") for word in rerun[2:])])
    assert received == [asked] * 3


@pytest.mark.parametrize(("device", "backend"), [("npu:0", "torchair"), ("cpu", "inductor")])
def test_compile_and_its_backend_imply_each_other(device, backend):
    assert ReplayOptions(device, compile=True) == ReplayOptions(device, compile_backend=backend)
