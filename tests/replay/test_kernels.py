"""Which cases `--kernel` applies to."""

import json
from pathlib import Path

import pytest

import goldenstore
from tests.support import (
    golden,
    record_suite,
    write,
    write_bundle,
)


@pytest.fixture
def two_operators(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "k.py", "f = lambda x: x")
    suite = """
        cases:
          - {name: neg, op: torch.neg, forms: [call, inplace], args: &args [{values: [-1.0]}]}
          - {name: abs, op: torch.abs, args: *args}
    """
    write_bundle(tmp_path / "b.h5", record_suite(suite))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--kernel torch.Tensor.abs_=k.py:f", "no case in b.h5 calls"),
        ("--kernel torch.Tensor.neg=k.py:f", "no case in b.h5 calls"),
        ("--kernel torch.Tensor.neg_=k.py:f -k form=call", "none of the selected cases"),
        ("--kernel torch.abs=k.py:f -k neg", "none of the selected cases"),
    ],
)
def test_a_kernel_that_would_replace_nothing_is_refused(two_operators, words, complaint):
    outcome = golden("replay", "b.h5", "--device", "cpu", *words.split())
    assert outcome.exit_code == 2 and complaint in outcome.output


def test_a_rerun_names_only_the_kernels_of_its_case(two_operators):
    kernels = {"torch.Tensor.neg_": "k.py:f", "torch.abs": "k.py:f"}
    in_place, plain = goldenstore.replay_bundle("b.h5", device="cpu", kernels=kernels).bad()
    assert in_place.rerun.endswith("cpu --kernel torch.Tensor.neg_=k.py:f")
    assert plain.rerun.endswith("cpu --kernel torch.abs=k.py:f")


def suite_naming(kernels):
    cases = (
        f"{{name: c{n}, op: {op}, kernel: '{target}', args: [1]}}" for n, (op, target) in enumerate(kernels.items())
    )
    return write(Path("s.yaml"), f"cases: [{', '.join(cases)}]")


def test_a_suite_names_the_kernels_and_a_flag_overrides_it(two_operators):
    suite = suite_naming({"torch.abs": "k.py:f", "torch.neg": "k.py:absent", "torch.sin": "k.py:absent"})
    words = ["--kernels-from", suite, "--kernel", "torch.neg=torch:neg", "--json", "-"]
    cases = json.loads(golden("replay", "b.h5", "--device", "cpu", *words).stdout)["cases"]
    assert [case["status"] for case in cases] == ["passed", "passed", "failed"]
    assert cases[-1]["rerun"].endswith("k.py:f")


def test_a_suite_whose_kernels_would_not_run_is_refused(two_operators):
    outcome = golden("replay", "b.h5", "--kernels-from", suite_naming({"torch.sin": "k.py:f"}))
    assert outcome.exit_code == 2 and "no case in b.h5 calls torch.sin" in outcome.output
    outcome = golden("replay", "b.h5", "--kernels-from", write(Path("s.yaml"), "cases: [{name: c, op: torch.neg}]"))
    assert outcome.exit_code == 2 and "has no `kernel:`" in outcome.output
