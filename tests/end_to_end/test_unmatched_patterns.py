"""Each `-k` must match a case. Beside a good one, a mistyped one would leave cases out of a green run."""

import pytest
import torch

import goldenstore
from goldenstore.pytest_plugin.keywords import unmatched_words
from tests.support import golden, record_call, write, write_bundle


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "s.yaml", "cases: [{name: good, op: torch.ones, args: [1]}]")
    write_bundle(tmp_path / "b.golden.h5", [record_call("torch.neg", torch.ones(2), case_id="s/good")])


@pytest.mark.parametrize(
    "command",
    [
        "replay b.golden.h5 --device cpu",
        "ls b.golden.h5",
        "show b.golden.h5",
        "export b.golden.h5 -o out",
        "judge b.golden.h5 .",
        "merge b.golden.h5 -o out.h5",
        "shrink b.golden.h5 --device cpu -o out.h5",
        "repro b.golden.h5 --device cpu -o out",
        "record s.yaml -o out.h5",
        "check s.yaml",
    ],
)
def test_every_command_refuses_a_mistyped_pattern(tmp_path, command):
    outcome = golden(*command.split(), "-k", "good", "-k", "typo")
    assert outcome.exit_code == 2 and "matches -k 'typo';" in outcome.output
    assert not (tmp_path / "out.h5").exists()


def test_the_api_refuses_a_mistyped_pattern():
    with pytest.raises(goldenstore.GoldenError, match="matches -k 'typo';"):
        goldenstore.replay_bundle("b.golden.h5", device="cpu", select=["good", "typo"])
    with pytest.raises(goldenstore.GoldenError, match="matches -k 'typo';"):
        goldenstore.record_bundle("s.yaml", "out.h5", select=["good", "typo"])


@pytest.mark.parametrize(
    ("expression", "words"),
    [("NEGATED or typo", ["typo"]), ("not typo", []), ("not (xx or not yy) and zz", ["yy", "zz"]), ("", [])],
)
def test_negated_words_of_pytest_need_no_match(request, expression, words):
    item = pytest.Function.from_parent(request.node.parent, name="test_negated", callobj=lambda: None)
    assert unmatched_words(expression, [item]) == words


def run_pytest(monkeypatch, *words):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return pytest.main(["-p", "goldenstore.pytest_plugin", "--golden-device=cpu", "b.golden.h5", *words])


def test_pytest_refuses_a_mistyped_word(monkeypatch):
    assert run_pytest(monkeypatch, "--collect-only", "-k", "good or typo") == pytest.ExitCode.USAGE_ERROR
    assert run_pytest(monkeypatch, "--collect-only", "-k", "good or torch.neg") == pytest.ExitCode.OK


def test_pytest_fails_when_every_case_is_skipped_and_names_idle_waivers(tmp_path, monkeypatch, capsys):
    write_bundle(tmp_path / "b.golden.h5", [record_call("my.absent", torch.ones(1), reference=torch.neg)])
    write(tmp_path / "w.yaml", "waivers: [{case: typo, reason: known}]")
    assert run_pytest(monkeypatch, "--golden-waivers=w.yaml", "-W", "always") == pytest.ExitCode.TESTS_FAILED
    output = capsys.readouterr().out
    assert "1 skipped" in output and "every case was skipped" in output and "match no case: typo" in output
