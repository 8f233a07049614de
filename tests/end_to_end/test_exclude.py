"""`--exclude` leaves cases out wherever `-k` selects them."""

import pytest
import torch

import goldenstore
from goldenstore.model.selection import matcher, with_exclusions
from tests.support import golden, record_call, write_bundle

IDS = ["s/a", "s/ab", "s/c[float16]"]


@pytest.fixture(autouse=True)
def bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bundle(tmp_path / "b.golden.h5", [record_call("torch.neg", torch.ones(2), case_id=one) for one in IDS])


@pytest.mark.parametrize(
    ("patterns", "excludes", "left"),
    [([], ["float16"], IDS[:2]), ([], ["s/a"], IDS[1:]), (["/a"], ["b"], IDS[:1]), ([], ["typo", "c*16"], IDS[:2])],
)
def test_an_exclusion_matches_as_a_pattern_does(patterns, excludes, left):
    assert list(filter(matcher(with_exclusions(patterns, excludes), IDS), IDS)) == left
    words = [*(f"-k{text}" for text in patterns), *(f"--exclude={text}" for text in excludes)]
    assert golden("merge", "b.golden.h5", "-o", "part.h5", *words).exit_code == 0
    assert golden("ls", "part.h5").stdout.split() == golden("ls", "b.golden.h5", *words).stdout.split() == left


@pytest.mark.parametrize(
    "command", ["replay", "ls", "show", "export -o out", "judge .", "merge -o o.h5", "shrink -o o.h5", "repro -o out"]
)
def test_every_command_refuses_to_exclude_everything(command):
    name, *rest = command.split()
    outcome = golden(name, "b.golden.h5", *rest, "--exclude", "s/")
    assert outcome.exit_code == 2 and "--exclude 's/' leaves no case" in outcome.output


def test_the_api_excludes():
    with pytest.raises(goldenstore.GoldenError, match="leaves no case"):
        goldenstore.replay_bundle("b.golden.h5", device="cpu", select="float16", exclude="s/c")


def test_pytest_deselects(monkeypatch, capsys):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytest.main(["-p", "goldenstore.pytest_plugin", "b.golden.h5", "--collect-only", "-q", "--golden-exclude=s/a"])
    assert [line.split("::")[1] for line in capsys.readouterr().out.splitlines() if "::" in line] == IDS[1:]
