"""An output replaces only a file of its own kind that the same command wrote, unless it is forced."""

import importlib
import shlex
import shutil
from pathlib import Path

import click
import h5py
import pytest
import torch

import goldenstore
from goldenstore.bundle import Bundle, BundleWriter, Manifest
from goldenstore.cli import COMMANDS
from goldenstore.cli.options import Output
from goldenstore.errors import UsageError
from goldenstore.outputs import require_replaceable
from tests.support import ROOT, golden

RELEASED = ROOT / "tests/fixtures/outputs-1.0.0"
REPORTS = "--json replay.json --html replay.html --junit replay.xml --csv replay.csv"
WRONG = "--device cpu --kernel torch.neg=kernel.py:wrong"


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    """Each test starts among the files that release 1.0.0 wrote."""
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def run(line):
    return golden(*shlex.split(line))


def succeeds(line, status=0):
    outcome = run(line)
    assert outcome.exit_code == status, outcome.output


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def is_refused(line):
    before = files()
    outcome = run(line)
    assert outcome.exit_code == 2 and "would overwrite" in outcome.output and "--force" in outcome.output, line
    assert files() == before


def command_of(path):
    with Bundle(path) as bundle:
        return bundle.manifest.command


def renamed(source, target, command):
    with Bundle(source) as bundle, BundleWriter.create(Path(target), Manifest(command=command)) as writer:
        writer.add(bundle.read(0))


def outputs():
    for name in COMMANDS:
        for param in importlib.import_module(f"goldenstore.cli.{name}").command.params:
            if isinstance(param.type, Output):
                yield name, param.opts[-1]


@pytest.mark.parametrize(("name", "flag"), list(outputs()))
def test_no_output_of_any_command_replaces_a_foreign_file(name, flag):
    command = importlib.import_module(f"goldenstore.cli.{name}").command
    assert [param.opts for param in command.params if param.name == "force"] == [["--force"]]
    needs_output = flag != "--output" and any(isinstance(x, click.Option) and x.required for x in command.params)
    rest = {"check": "rows.csv" + " --repair" * (flag == "--output"), "diff": "a.h5 b.h5", "judge": "a.h5 ."}
    with h5py.File("weights", "w") as weights:
        weights["layer"] = [1.0, 2.0]
    Path("cut").write_bytes(Path("weights").read_bytes()[:1000])
    Path("settings").write_text('{"command": "replay", "cases": [], "checks": [1], "operators": ["add"]}')
    Path("pytest").write_text('<?xml version="1.0"?>\n<testsuites name="pytest tests"/>')
    Path("bytes").write_bytes(bytes(range(255, 0, -1)))
    for foreign in ("weights", "cut", "settings", "pytest", "bytes", "b.yaml"):
        is_refused(f"{name} {flag} {foreign} {'-o new.h5' * needs_output} {rest.get(name, 'a.h5')}")


@pytest.mark.parametrize(
    "line",
    [
        "report --junit replay.json report.json",
        "report --json replay.json report.json",
        "report --json record.json replay.json",
        "merge -o a.h5 b.h5",
        "merge -o a.h5 b.h5 merge.h5",
        "merge -o a.h5 a.h5 b.h5",
        "merge -o replay.h5 shrink.h5",
        "replay --save-failures a.h5 b.h5",
        "replay --save-failures merge.h5 b.h5",
        "replay --save-failures shrink.h5 b.h5",
        "replay a.h5 --csv rows.csv",
        "replay a.h5 --csv generate.csv",
        "replay a.h5 --json ls.json",
        "replay a.h5 --html replay.xml",
        "judge a.h5 . --html replay.html",
        "judge a.h5 . --junit replay.xml",
        "shrink -o b.h5 a.h5",
        "shrink -o replay.h5 a.h5",
        "check --repair -o rows.csv generate.csv",
        "check --repair -o generate.csv rows.csv",
        "check --repair -o check.csv generate.csv",
        "generate Softmax -o check.csv",
        "generate Softmax -o replay.csv",
        "ls a.h5 --json diff.json",
        "diff a.h5 b.h5 --json replay.json",
    ],
)
def test_a_released_file_is_safe_from_other_commands(line):
    is_refused(line)


def test_copies_of_one_file_do_not_pass_for_a_command_s_own():
    for name in ("a2.h5", "a3.h5"):
        shutil.copy("a.h5", name)
    is_refused("merge -o a.h5 a2.h5 a3.h5")
    shutil.copy("check.csv", "copy.csv")
    is_refused("check --repair -o check.csv copy.csv")


@pytest.mark.parametrize(
    "line",
    [
        "merge a.h5 b.h5 -o merge.h5",
        "pull merge.h5 -o b.h5",
        "report replay.json --json report.json --html replay.html --junit replay.xml --csv replay.csv",
        "ls b.h5 --json ls.json",
        "diff b.h5 a.h5 --json diff.json",
        "check rows.csv --repair -o check.csv --json new.json",
        "generate Softmax -n 3 --seed 5 -o generate.csv",
    ],
)
def test_a_nightly_job_goes_on_after_the_upgrade(line):
    for _ in range(2):
        succeeds(line, status=int(line.startswith("report")))


@pytest.mark.parametrize(
    ("line", "status", "command"),
    [
        ("record a.yaml --json record.json -o a.h5", 0, "record"),
        (f"replay a.h5 {WRONG} {REPORTS} --save-failures replay.h5", 1, "replay"),
        (f"shrink a.h5 -k size=6 {WRONG} --time-limit 0 -o shrink.h5", 0, "shrink"),
    ],
    ids=["record", "replay", "shrink"],
)
def test_so_does_one_that_runs_cases_and_its_files_then_name_it(line, status, command):
    succeeds(line, status)
    written = [Path(word) for word in line.split()[2:] if word.startswith((f"{command}.", "a.h5"))]
    assert command_of(written[-1]) == command
    for path in written:
        require_replaceable(path, path.suffix, command)
        with pytest.raises(UsageError, match=f"come from `golden {command}`"):
            require_replaceable(path, path.suffix, "capture" if path.suffix == ".h5" else "report")


def test_a_named_bundle_is_for_its_own_command_alone():
    succeeds("merge a.h5 b.h5 -o all.h5")
    assert command_of("all.h5") == "merge"
    succeeds("merge b.h5 -o all.h5")
    is_refused("record a.yaml -o all.h5")
    renamed("a.h5", "recorded.h5", "record")
    is_refused("merge -o recorded.h5 a.h5 b.h5")
    is_refused("capture -o recorded.h5 -- kernel.py")
    renamed("replay.h5", "failures.h5", "replay")
    before = Path("failures.h5").read_bytes()
    assert run("pull recorded.h5 -o failures.h5").exit_code == 2 and Path("failures.h5").read_bytes() == before


def test_a_cut_bundle_can_be_fetched_again():
    Path("b.h5").write_bytes(Path("b.h5").read_bytes()[:2000])
    is_refused("merge a.h5 -o b.h5")
    succeeds("pull a.h5 -o b.h5")


def test_a_case_file_is_replaced_until_somebody_edits_it():
    for line in ("generate Gather -n 2 -o own.csv", "check rows.csv --repair -o own.csv"):
        succeeds(f"{line} --force")
        Path("rows.csv").write_text(Path("rows.csv").read_text().replace("3,5", "3,7"))
        succeeds(line)
        Path("own.csv").write_text(Path("own.csv").read_text().replace("axis", "Axis"))
        is_refused(line)


def test_a_receipt_is_no_source_of_its_folder():
    succeeds("generate Softmax -n 2 -o drawn/cases.csv")
    assert "2 ok" in run("check drawn").output


def test_force_replaces_anything_but_an_input():
    for line in ("ls a.h5 --json b.yaml --force", "merge --force a.h5 -o b.h5", "generate Softmax -o rows.csv --force"):
        before = files()
        succeeds(line)
        assert sum(content != files()[path] for path, content in before.items()) == 1
    outcome = run("ls a.h5 --json a.h5 --force")
    assert outcome.exit_code == 2 and Path("a.h5").read_bytes() == (RELEASED / "a.h5").read_bytes()


def test_an_empty_file_is_anyone_s():
    Path("from-mktemp").touch()
    succeeds("ls a.h5 --json from-mktemp")


def test_the_python_api_has_the_same_rule():
    Path("notes.h5").write_text("mine")
    with pytest.raises(goldenstore.GoldenError, match="force=True"):
        goldenstore.record_bundle("a.yaml", "notes.h5")
    with pytest.raises(goldenstore.GoldenError, match="force=True"), goldenstore.capture("notes.h5"):
        pytest.fail("the block ran before the output was checked")
    assert Path("notes.h5").read_text() == "mine"
    with goldenstore.capture("notes.h5", force=True):
        torch.ones(3).neg()
    assert command_of("notes.h5") == "capture"
    goldenstore.record_bundle("a.yaml", "notes.h5", force=True)
    assert command_of("notes.h5") == "record"
