import json
import platform

import pytest

from goldenstore.model.result import Report, Result
from goldenstore.outputs import require_replaceable
from goldenstore.recorders.sources.listing import builtin_files
from goldenstore.replay.doctor import HostCheck
from goldenstore.reports.json_report import read_report
from goldenstore.selftest.cut import cut_plans, list_suites
from goldenstore.selftest.findings import Findings, Probe
from tests.support import golden, write

HOST = {"soc": "Ascend910B", "torch": "2.13.0", "torch_npu": "2.13.0", "cann": "9.1.0", "driver": "25.0"}

FAULTY_DEVICE = """
import torch

real_div = torch.div

def div(x, y):
    return real_div(x * (x >= 2**-14), y) if x.dtype == torch.float16 else real_div(x, y)

def cat(tensors, *args, **kwargs):
    raise RuntimeError(f"no kernel under {__file__}")

torch.div, torch.cat = div, cat
"""


@pytest.fixture(scope="module")
def suites():
    return list_suites()


def cut(suites, name, **host):
    (plan,) = cut_plans({name: suites[name]}, "npu", HOST | host)
    return list(plan.build())


def test_every_built_in_file_and_atb_operation_is_a_suite(suites):
    assert {name.partition("/")[0] for name in suites} == set(builtin_files())
    assert all(len({plan.op for plan in plans}) == 1 for name, plans in suites.items() if name.startswith("atb/"))


def test_the_cut_is_two_small_cases_of_different_dtypes(suites):
    first, second = (draft.case for draft in cut(suites, "rotary_mul"))
    assert first.programs[0].buffers[0].dtype != second.programs[0].buffers[0].dtype
    assert max(first.nbytes, second.nbytes) < 1 << 20


@pytest.mark.parametrize(
    ("name", "soc", "why"),
    [("npu_gelu", "Ascend9999", "requires Ascend"), ("atb/AllGatherOperation", "Ascend910B", "needs several cards")],
)
def test_a_suite_with_nothing_for_the_host_is_a_skip(suites, name, soc, why):
    (result,) = cut(suites, name, soc=soc)
    assert (result.id, result.status) == (name, "skipped")
    assert why in result.reason


def test_the_file_names_no_host_user_or_folder(monkeypatch):
    monkeypatch.setattr(platform, "node", lambda: "rack7.example.com")
    monkeypatch.setenv("USER", "mei")
    text = "mei@rack7.example.com: rack7 cannot read /data/secret/set_env.sh"
    findings = Findings(
        [HostCheck("cann", "problem", text)],
        [Probe("overflow/add/float16", "error", "", text)],
        Report(
            "replay", [Result("a", "torch.neg", "error", text, notes={"guards": text}, traceback=text)], stopped_by=text
        ),
    )
    sent = findings.to_send()
    assert sent["cases"][0]["reason"] == "USER@HOST: HOST cannot read set_env.sh"
    assert not any(word in str(sent) for word in ("mei", "rack7", "example", "secret"))


def test_a_faulty_device_from_end_to_end(tmp_path):
    faulty, path = write(tmp_path / "faulty.py", FAULTY_DEVICE), tmp_path / "sent.json"
    outcome = golden("selftest", "--device", "cpu", "-k", "cat/", "-k", "addmm/", "--import", faulty, "--json", path)
    assert outcome.exit_code == 1, outcome.output
    assert "CONTRADICTED subnormals/div/float16: golden assumes 'kept', and measured 'flushed to zero" in outcome.output
    sent = json.loads(path.read_text())
    assert sent["contradicted"] == ["subnormals/div/float16"]
    assert tmp_path.name not in path.read_text() and "golden-selftest-" not in path.read_text()
    report = read_report(path)
    assert {result.status for result in report.cases if result.id.startswith("addmm/")} == {"passed"}
    assert report.bad()[0].rerun.startswith("golden record builtin:cat -k 'cat/")
    require_replaceable(path, ".json", "selftest")


@pytest.mark.parametrize("words", [["--device", "npu:all"], ["--device", "npu:0,npu:1"], ["-k", "no-such-case"]])
def test_a_wrong_command_line_writes_nothing(tmp_path, words):
    assert golden("selftest", *words, "--json", tmp_path / "sent.json").exit_code == 2
    assert not list(tmp_path.iterdir())
