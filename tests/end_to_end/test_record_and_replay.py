"""The main job as a user meets it, with real workers."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch

from goldenstore.bundle import Bundle
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.tickets import list_cases, select_cases
from tests.support import ROOT, golden, record_suite, write, write_bundle

SUITE = """
    op: torch.neg
    cases:
      - name: n
        matrix: {size: [1, 2, 3, 4, 5, 6, 7]}
        args: [{shape: [$size], dtype: float32, uniform: [1, 2]}]
"""
KERNELS = """
    import os, signal, time

    def troubled(x):
        print("a kernel's chatter")
        if len(x) == 2:
            raise ValueError("no")
        if len(x) == 3:
            time.sleep(600)
        if len(x) == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        return x * (1 if len(x) == 6 else -1)
"""


@pytest.fixture
def bundle(tmp_path):
    return write_bundle(tmp_path / "b.h5", record_suite(SUITE))


def statuses(outcome):
    return [case["status"] for case in json.loads(outcome.stdout)["cases"]]


def digests(path):
    with Bundle(path) as opened:
        return {entry.id: entry.digest for entry in opened.entries()}


def test_recording_gives_the_same_cases_whatever_the_jobs_or_selection(tmp_path, bundle):
    suite, again = write(tmp_path / "suite.yaml", SUITE), tmp_path / "again.h5"
    outcome = golden("record", suite, "-o", again, "--jobs", 2, "-k", "size=7", "-k", "n[*=3", "--json", "-")
    assert (outcome.exit_code, statuses(outcome)) == (0, ["recorded"] * 2)
    assert list(digests(again).items()) == [list(digests(bundle).items())[n] for n in (2, 6)]
    assert str(tmp_path) not in golden("ls", "-l", again).stdout


def test_recording_again_copies_what_is_unchanged(tmp_path):
    suite, path = write(tmp_path / "suite.yaml", SUITE), tmp_path / "b.h5"
    golden("record", suite, "-o", path, "-k", "size=1")
    before = digests(path)
    write(suite, SUITE.replace("[1, 2, 3, 4, 5, 6, 7]", "[9, 1]"))
    cases = json.loads(golden("record", suite, "-o", path, "--json", "-").stdout)["cases"]
    assert [case["reason"] for case in cases] == ["", "unchanged"]
    assert before.items() < digests(path).items()


def test_a_reference_that_raises_or_dies_costs_its_own_case(tmp_path):
    write(tmp_path / "kernels.py", KERNELS)
    suite = write(
        tmp_path / "s.yaml", SUITE.replace("2, 3, 4, 5, 6, 7", "2, 5, 4, 99") + "    reference: kernels.py:troubled"
    )
    outcome = golden("record", suite, "-o", tmp_path / "b.h5", "--max-case-bytes", "500", "--json", "-")
    assert (outcome.exit_code, statuses(outcome)) == (1, ["recorded", "error", "error", "recorded", "skipped"])
    assert len(digests(tmp_path / "b.h5")) == 2


def test_a_kernel_that_raises_hangs_or_dies_costs_its_own_case(tmp_path, bundle):
    kernel = f"torch.neg={write(tmp_path / 'my kernels.py', KERNELS)}:troubled"
    outcome = golden("replay", bundle, "--device", "cpu", "--kernel", kernel, "--timeout", 4, "--json", "-")
    assert outcome.exit_code == 1
    assert statuses(outcome) == ["passed", "error", "crashed", "passed", "crashed", "failed", "passed"]
    report = json.loads(outcome.stdout)
    assert report["summary"] == {"passed": 3, "error": 1, "crashed": 2, "failed": 1}
    assert "self-check" in report["environment"]["device"]

    rerun = report["cases"][5]["rerun"]
    assert rerun in outcome.stderr
    assert statuses(golden(*shlex.split(rerun)[1:], "--json", "-")) == ["failed"]


def test_an_imported_module_supplies_an_operator(tmp_path):
    module = write(
        tmp_path / "my_ops.py",
        """
        import torch
        library = torch.library.Library("imported", "DEF")
        library.define("double(Tensor x) -> Tensor")
        library.impl("double", lambda x: x + x, "CPU")
        """,
    )
    write(tmp_path / "doubling.py", "def double(x):\n    return 2 * x\n")
    text = SUITE.replace("torch.neg", f"torch.ops.imported.double\n    reference: '{tmp_path}/doubling.py:double'")
    path = write_bundle(tmp_path / "b.h5", record_suite(text))
    assert golden("replay", path, "--device", "cpu", "--import", module).exit_code == 0
    suite = write(tmp_path / "s.yaml", SUITE.replace("torch.neg", "torch.ops.imported.double"))
    assert statuses(golden("check", suite, "--import", module, "--json", "-")) == ["ok"] * 7
    without = golden("replay", path, "--device", "cpu")
    assert without.exit_code == 2 and "every case was skipped" in without.stderr


def test_shards_cover_the_bundle_once(bundle):
    shards = [
        [ticket.id for ticket in select_cases(list_cases([str(bundle)])[0], ReplayOptions(shard=(n, 3)), "")]
        for n in (1, 2, 3)
    ]
    assert sorted(case_id for shard in shards for case_id in shard) == sorted(digests(bundle))
    assert sorted(map(len, shards)) == [2, 2, 3]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("replay b.h5", "--device cpu"),
        ("replay b.h5 --device cuda:99", "cuda|CUDA"),
        ("replay b.h5 --device tpu", "unknown device"),
        ("replay missing.h5 --device cpu", "no such file"),
        ("replay cut.h5 --device cpu", "damaged or incomplete"),
        ("replay suite.yaml --device cpu", "not a golden bundle"),
        ("replay b.h5 --device cpu -k nothing", "matches -k 'nothing'"),
        ("replay b.h5 --device cpu --kernel torch.nge=k.py:f", "did you mean 'torch.neg'"),
        ("replay b.h5 --device cpu --kernel torch.neg=k.py:f", "k.py: no such file"),
        ("replay b.h5 --device cpu --standard calibrate", "did you mean 'calibrated'"),
        ("replay b.h5 --device cpu --json b.h5", "would overwrite b.h5"),
        ("replay b.h5 --device cpu --json r --csv r", "its own name"),
        ("replay b.h5 --shard 0/2", "from 1"),
        ("record mistyped.yaml -o b.h5", "mistyped.yaml, line 6"),
        (
            "record unknown.yaml -o b.h5",
            "unknown.yaml, line 2: unknown operator 'torch.negg'; did you mean 'torch.neg'",
        ),
        ("record suite.yaml -o b.h5 -k nothing", "matches -k 'nothing'"),
        ("record suite.yaml -o b.h5 --max-case-bytes 1", "every case was skipped"),
        ("record builtin:adm -o b.h5", "did you mean 'addmm'"),
        ("record missing.yaml -o b.h5", "no such file"),
        ("record suite.yaml -o suite.yaml", "would overwrite suite.yaml"),
        ("show b.h5", "name one"),
    ],
)
def test_bad_input_exits_2_with_a_remedy_and_harms_nothing(tmp_path, monkeypatch, bundle, words, complaint):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "suite.yaml", SUITE)
    write(tmp_path / "mistyped.yaml", SUITE.replace("uniform", "unifrom"))
    write(tmp_path / "unknown.yaml", SUITE.replace("neg", "negg"))
    (tmp_path / "cut.h5").write_bytes(bundle.read_bytes()[:-100])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = golden(*words.split())
    assert outcome.exit_code == 2
    assert any(part in outcome.stderr for part in complaint.split("|")), outcome.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_and_ls_do_not_import_torch(bundle):
    script = (
        "import sys; from goldenstore.cli import golden\n"
        "for words in (['--help'], ['ls', sys.argv[1]]): golden(words, standalone_mode=False)\n"
        "sys.exit('torch' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script, bundle], cwd=ROOT, capture_output=True, text=True)
    assert (run.returncode, run.stdout.splitlines()[-1]) == (0, "suite/n[size=7]")


def test_a_whole_id_selects_that_case_alone(tmp_path):
    text = "op: torch.neg\ncases: [{name: a, args: &x [{values: [1]}]}, {name: ab, args: *x}]"
    path = write_bundle(tmp_path / "b.h5", record_suite(text))
    assert golden("ls", path, "-k", "suite/a").stdout.split() == ["suite/a"]
    assert golden("ls", path, "-k", "e/a").stdout.split() == ["suite/a", "suite/ab"]


@pytest.fixture
def transposed(tmp_path):
    text = "cases: [{name: ../up, op: torch.neg, args: [{values: [[1, 2], [3, 4]], dtype: bfloat16, strides: [1, 2]}]}]"
    return write_bundle(tmp_path / "b.h5", record_suite(text))


def test_show_prints_the_call_and_its_values(transposed):
    shown = golden("show", transposed, "-k", "up").stdout
    assert all(part in shown for part in ("torch.neg(input.0)", "bfloat16[2,2] strides=(1,2)", "[-1, -2, -3, -4]"))


@pytest.mark.parametrize(
    ("file_format", "read", "expected"),
    [
        (
            "safetensors",
            lambda at, name: safetensors.torch.load_file(at / "tensors.safetensors")[name],
            [[-1, -2], [-3, -4]],
        ),
        ("npy", lambda at, name: np.load(at / f"{name}.npy"), [[-1, -2], [-3, -4]]),
        ("bin", lambda at, name: np.fromfile(at / f"{name}.bin", "<u2"), [0xBF80, 0xC000, 0xC040, 0xC080]),
    ],
)
def test_export_writes_row_major_tensors_in_one_folder(tmp_path, transposed, file_format, read, expected):
    assert golden("export", transposed, "-o", tmp_path / "out", "--format", file_format).exit_code == 0
    (folder,) = (tmp_path / "out").iterdir()
    assert json.loads((folder / "case.json").read_text())["id"] == "suite/../up"
    assert read(folder, "expected.0").tolist() == expected
    assert read(folder, "input.0").shape == read(folder, "expected.0").shape
