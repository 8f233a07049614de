"""golden's commands against the real torch_npu, each in processes of its own."""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from goldenstore.replay.devices import parse_devices
from goldenstore.replay.scheduling.cards import each_card

ROOT = Path(__file__).parents[2]
CANN = "8.5.0" if importlib.metadata.version("torch_npu") == "2.9.0" else "9.1.0"
HOST_KERNELS = ("--import", "tests.npu.host.active")
VECTOR = "{shape: [6], dtype: float32, uniform: [1, 2]}"
MATRIX = "{shape: [2, 2], dtype: float32, uniform: [1, 2]}"


def golden(*arguments, **environment):
    finished = subprocess.run(
        [sys.executable, "-m", "goldenstore", *map(str, arguments)],
        env={**os.environ, "COLUMNS": "400", **environment},
        cwd=ROOT,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert finished.returncode != 2 or "Traceback" not in finished.stdout, finished.stdout
    return finished


def record(folder, *cases, **environment):
    (folder / "suite.yaml").write_text("cases:\n" + "".join(f"  - {{{case}}}\n" for case in cases))
    finished = golden("record", folder / "suite.yaml", "-o", folder / "suite.h5", **environment)
    assert finished.returncode == 0, finished.stdout
    return folder / "suite.h5"


def replay(bundle, *arguments, **environment):
    path = bundle.with_suffix(".json")
    path.unlink(missing_ok=True)
    finished = golden("replay", bundle, "--json", path, *arguments, **environment)
    assert path.exists(), finished.stdout
    return finished, json.loads(path.read_text())


def statuses(report):
    return [case["status"] for case in report["cases"]]


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    bundle = tmp_path_factory.mktemp("seeds") / "seeds.h5"
    suites = [f"builtin:{name}" for name in ("rotary_mul", "addmm", "mm", "cat")]
    finished = golden("record", *suites, "--max-case-bytes", "1MiB", "-o", bundle)
    assert finished.returncode == 0, finished.stdout
    return bundle


@pytest.fixture
def installed_cann(tmp_path, monkeypatch):
    """Gives the commands' processes an installation of the CANN that goes with the wheel, as far as its version."""
    home = tmp_path / "cann"
    for part in ("runtime", "compiler", "opp"):
        (home / part).mkdir(parents=True)
    (home / "ascend_toolkit_install.info").write_text(f"version={CANN}\n")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(home))
    monkeypatch.setenv("ASCEND_OPP_PATH", str(home / "opp"))


def assert_only_private_formats_are_skipped(finished, report):
    # Only the older wheel's CANN is too old for some cases.
    tried = [case for case in report["cases"] if not (CANN == "8.5.0" and case["reason"].startswith("requires cann"))]
    others = {(case["status"], case["reason"]) for case in tried if case["status"] != "passed"}
    others -= {("skipped", "requires Ascend950")}
    assert others == {("skipped", f"the device did not give format {number}") for number in (3, 29)}, finished.stdout
    passed = {case["id"].partition("/")[0] for case in report["cases"] if case["status"] == "passed"}
    assert passed == {"rotary_mul", "addmm", "mm", "cat"}
    assert finished.returncode == 0


def test_the_built_in_suites_pass_but_for_private_formats(seeds, installed_cann):
    finished, report = replay(seeds, "--device", "npu:0", *HOST_KERNELS)
    assert_only_private_formats_are_skipped(finished, report)
    assert report["environment"]["torch_npu"] == importlib.metadata.version("torch_npu")
    assert report["environment"]["soc"] == "Ascend910B"
    assert report["environment"]["cann"] == CANN
    assert {"torch", "driver"} <= report["environment"].keys()


def test_private_formats_pass_where_the_device_gives_them(seeds):
    _, report = replay(seeds, "-k", "cat/", *HOST_KERNELS, PRETEND_FORMATS="1")
    assert any("format=29" in case["id"] and case["status"] == "passed" for case in report["cases"])
    assert set(statuses(report)) == {"passed"}


def test_the_wide_addmm_passes_under_its_cube_math_type(tmp_path):
    assert golden("record", "builtin:addmm", "-k", "cube-math-type", "-o", tmp_path / "wide.h5").returncode == 0
    assert statuses(replay(tmp_path / "wide.h5", *HOST_KERNELS)[1]) == ["passed"]


def test_a_310p_skips_the_910b_cases(seeds):
    finished, report = replay(
        seeds, "-k", "rotary_mul/half", "-k", "addmm/", "--strict", *HOST_KERNELS, PRETEND_SOC="Ascend310P3"
    )
    rotary = {(case["status"], case["reason"]) for case in report["cases"] if case["id"].startswith("rotary_mul/")}
    assert rotary == {("skipped", "requires Ascend910B or Ascend910_93")}
    assert set(statuses(report)) == {"passed", "skipped"}, finished.stdout
    assert report["environment"]["overflow"] == "saturates"
    assert report["environment"]["arithmetic"] == "Ascend310P (overflow saturates)"


def test_a_950_may_flush_and_soc_may_not_contradict_a_card(tmp_path):
    kernel = tmp_path / "flushing.py"
    kernel.write_text(
        "def exp(x):\n    y = x.cpu().float().exp()\n    return (y * (y >= 2**-14)).half().to(x.device)\n"
    )
    bundle = record(tmp_path, "name: tails, op: torch.exp, args: [{shape: [64], dtype: float16, uniform: [-14, 0]}]")
    words = (bundle, "--kernel", f"torch.exp={kernel}:exp", *HOST_KERNELS)
    finished, report = replay(*words, PRETEND_SOC="Ascend950PR_9599")
    assert statuses(report) == ["passed"], finished.stdout
    assert "flush subnormals" in report["environment"]["arithmetic"]
    assert statuses(replay(*words)[1]) == ["failed"]
    finished = golden("replay", *words, "--soc", "Ascend950")
    assert finished.returncode == 2
    assert "contradicts" in finished.stdout


def test_a_fault_marks_one_case_and_leaves_the_next_ones_right(tmp_path):
    ops = ["neg", "abs", "neg", "sign", "neg", "floor", "neg"]
    bundle = record(tmp_path, *(f"name: c{n}, op: torch.{op}, args: [{VECTOR}]" for n, op in enumerate(ops)))
    faults = {"abs": "failed_launch", "sign": "hardware_fault", "floor": "abort"}
    kernels = [f"--kernel=torch.{op}=tests/npu/faulty_kernels.py:{name}" for op, name in faults.items()]
    finished, report = replay(bundle, *HOST_KERNELS, *kernels)
    assert statuses(report) == ["passed", "error", "passed", "error", "passed", "crashed", "passed"], finished.stdout
    assert "507015" in report["cases"][3]["reason"]
    assert "last words of a native library" in finished.stdout
    assert finished.returncode == 1


@pytest.mark.parametrize("release", [(), ("--import", "tests.npu.old_release")], ids=["2.13", "old"])
def test_an_operator_that_falls_back_to_the_cpu_never_passes(tmp_path, release):
    bundle = record(
        tmp_path,
        *(f"name: histogram{n}, op: torch.histogram, args: [{VECTOR}, 3]" for n in range(2)),
        *(f"name: unfold{n}, op: torch.ops.aten.unfold_backward, args: [{MATRIX}, [4], 0, 2, 2]" for n in range(2)),
        f"name: after, op: torch.neg, args: [{VECTOR}]",
    )
    silencers = {"RANK": "3", "TORCH_NPU_WARNING_DISABLE": "1", "TORCH_CPP_LOG_LEVEL": "ERROR"}
    finished, report = replay(bundle, *release, *HOST_KERNELS, **silencers)
    assert statuses(report) == ["error"] * 4 + ["passed"], finished.stdout
    assert all("fell back to the CPU" in case["reason"] for case in report["cases"][:4])


def test_without_cann_record_works_and_replay_says_what_to_do(tmp_path):
    bundle = record(tmp_path, f"name: a, op: torch.neg, args: [{VECTOR}]", LD_LIBRARY_PATH="")
    for command in (["replay", bundle], ["doctor"]):
        finished = golden(*command, LD_LIBRARY_PATH="")
        assert finished.returncode == 2
        assert "CANN's libraries were not found" in finished.stdout
        assert "set_env.sh" in finished.stdout


def test_doctor_explains_an_absent_device():
    finished = golden("doctor", PRETEND_DEVICES="0")
    assert finished.returncode == 2
    assert "finds no NPU" in finished.stdout


def test_doctor_tries_each_card(tmp_path):
    path = tmp_path / "doctor.json"
    finished = golden(
        "doctor", *HOST_KERNELS, "--json", path, PRETEND_DEVICES="2", PRETEND_BROKEN="0", PRETEND_FORMATS="1"
    )
    found = {check["part"]: check["status"] for check in json.loads(path.read_text())["checks"]}
    assert (found["torch_npu"], found["npu:0"], found["npu:1"]) == ("ok", "problem", "ok")
    assert finished.returncode == 2


def test_npu_all_means_each_visible_card(monkeypatch):
    monkeypatch.setenv("PRETEND_DEVICES", "4")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1,3")
    assert each_card(parse_devices("npu:all")) == parse_devices("npu:0,npu:1")


def test_a_case_runs_on_the_card_that_was_named(seeds, installed_cann):
    _, report = replay(seeds, "--device", "npu:1", "-k", "mm/", *HOST_KERNELS, PRETEND_DEVICES="2", PRETEND_BROKEN="0")
    assert set(statuses(report)) == {"passed"}
    assert report["environment"]["device"] == "npu:1 (Ascend910B3)"


def test_doctor_passes_a_working_host():
    assert golden("doctor", *HOST_KERNELS).returncode == 0


def test_a_card_that_stays_broken_is_retired_and_its_case_goes_to_another(tmp_path):
    bundle = record(tmp_path, f"name: n, op: torch.neg, matrix: {{n: {list(range(12))}}}, args: [{VECTOR}]")
    (tmp_path / "cards.py").write_text(
        "import pathlib, time, torch\n"
        "from tests.npu.host import controls\n"
        "broken = pathlib.Path(__file__).with_name('broken')\n"
        "if broken.exists():\n"
        "    controls.break_device(1)\n"
        "def neg(x):\n"
        "    if x.device.index == 1:\n"
        "        broken.touch()\n"
        "        controls.break_device(1)\n"
        "    while not broken.exists():\n"
        "        time.sleep(0.1)\n"
        "    return -x\n"
    )
    options = ["--device", "npu:0,npu:1", "--kernel", f"torch.neg={tmp_path / 'cards.py'}:neg", "--time"]
    finished, report = replay(bundle, *options, *HOST_KERNELS, PRETEND_DEVICES="2")
    assert (finished.returncode, statuses(report)) == (0, ["passed"] * 12), finished.stdout
    assert report["environment"]["retired"].startswith("npu:1")
    assert all(case["notes"]["device"] == "npu:0" and case["device_seconds"] > 0 for case in report["cases"])


def test_a_failure_is_shrunk_and_reproduced_on_the_npu(tmp_path):
    tensor = "{shape: [4, 40], dtype: float32, uniform: [1, 2], format: 0}"
    bundle = record(tmp_path, f"name: a, op: torch.neg, args: [{tensor}], settings: {{cube_math_type: USE_HF32}}")
    faulty = ("--kernel", "torch.neg=tests/npu/faulty_kernels.py:neg_without_tail", *HOST_KERNELS)
    assert "suite/a/shrunk: float32[1,17]\n" in golden("shrink", bundle, "-o", tmp_path / "small.h5", *faulty).stdout
    finished = golden("repro", bundle, "-o", tmp_path / "repro", *faulty, PYTHONPATH=str(ROOT))
    assert finished.returncode == 0 and "32 of 160 elements are out of" in finished.stdout, finished.stdout
    script = (tmp_path / "repro/repro.py").read_text()
    assert "npu_format_cast(input_0, 0)" in script and "{'CUBE_MATH_TYPE': '3'}" in script


KEEPS_ITS_FIRST_TABLE = """
import torch_npu
from goldenstore.recorders.references import all_references

tables = []

def rotary(positions, query, key, head_size, table, neox):
    tables.append(table.cpu())
    turned = query.cpu(), key.cpu()
    all_references()["torch_npu._npu_rotary_embedding"](positions.cpu(), *turned, head_size, tables[0], neox)
    query.copy_(turned[0])
    key.copy_(turned[1])

torch_npu._npu_rotary_embedding = rotary
"""


def test_an_operator_that_keeps_its_first_table_gets_a_new_process_for_each_case(tmp_path):
    rows = [f"{{shape: [{count}, 128], dtype: bfloat16, uniform: [-1, 1]}}" for count in (5, 5, 8)]
    args = f"{{shape: [5], dtype: int64, uniform: [0, 8]}}, {rows[0]}, {rows[1]}, 128, {rows[2]}, true"
    bundle = record(tmp_path, *(f"name: {name}, op: torch_npu._npu_rotary_embedding, args: [{args}]" for name in "ab"))
    (tmp_path / "keeps.py").write_text(KEEPS_ITS_FIRST_TABLE)
    finished, report = replay(bundle, *HOST_KERNELS, "--import", tmp_path / "keeps.py")
    assert [case["status"] for case in report["cases"]] == ["passed", "passed"], finished.stdout
