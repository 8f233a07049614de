"""Failures are grouped by how large the inputs are, and by depending on an earlier case."""

import torch

import goldenstore
from goldenstore.model.result import Report, Result
from goldenstore.reports.grouping import group_failures
from tests.support import record_call, write, write_bundle


def test_failures_on_large_values_form_one_group(tmp_path):
    scales = [0.5, 2, 3, 20, 30, 40, 2048, 4096, 8192, 16384]
    inputs = [torch.tensor([scale, float("inf"), -scale / 2], dtype=torch.bfloat16) for scale in scales]
    cases = [record_call("torch.neg", x, case_id=str(number)) for number, x in enumerate(inputs)]
    kernel = write(tmp_path / "k.py", "f = lambda x: -x.where(x.isinf(), x.clamp(max=1000))")
    bundle = write_bundle(tmp_path / "b.h5", cases)
    report = goldenstore.replay_bundle(bundle, device="cpu", kernels={"torch.neg": f"{kernel}:f"}, exclude="0")
    assert [case.input_tensors[0].magnitude for case in report.cases[:-1]] == scales[1:-1]
    (group,) = group_failures(report)
    assert "1000 or more" in group.condition and len(group.cases) == 4
    assert (report.coverage[0].patterns, report.coverage[0].excludes) == ((), ("0",))


def test_sizes_are_not_blamed_for_cases_that_pass_alone():
    results = [Result(f"s/c[size={n}]", "op", "passed", "") for n in range(4)]
    results += [Result(f"s/d[size={n}]", "op", "failed", "wrong", notes={"fails_after": "s/c"}) for n in range(4)]
    (group,) = group_failures(Report("replay", results))
    assert group.condition == "cases that fail only after an earlier case"
