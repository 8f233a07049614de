"""Groups name the condition that was planted, and no condition where there is none."""

import json
import random

import pytest

from goldenstore.model.result import Diagnosis, Finding, InputTensor, Report, Result
from goldenstore.reports.grouping import group_failures
from goldenstore.reports.json_report import write_json
from tests.support import golden

SIZES = (1, 7, 8, 16, 17, 24, 32, 48, 64, 100, 128, 1000, 1024, 4096, 5000)
TAIL = Diagnosis("tail", "only the tail is wrong")


def run(fails, count=2000, op="torch.add"):
    """`fails` gets each case's dtype, shape, whether it is strided, and its form."""
    draw, cases = random.Random(0), []
    for number in range(count):
        dtype, form = draw.choice(["float16", "bfloat16", "float32"]), draw.choice(["call", "out"])
        shape, strided = [draw.choice(SIZES) for _ in range(draw.randint(2, 3))], draw.random() < 0.2
        result = Result(f"add/n{number}[form={form}]", op, "passed", "")
        result.input_tensors = (
            InputTensor(dtype, tuple(shape)),
            InputTensor(dtype, tuple(shape), (1, 2) if strided else None),
        )
        if outcome := fails(dtype, shape, strided, form):
            result.status, result.reason = ("failed", "wrong") if outcome is True else ("error", outcome)
            result.outputs = (Finding("output", "mismatch", diagnosis=TAIL),) if outcome is True else ()
        cases.append(result)
    return Report("replay", cases)


def tail(dtype, shape, strided, form):
    return dtype == "float16" and shape[-1] % 16 > 0


@pytest.mark.parametrize(
    ("fails", "conditions"),
    [
        (tail, ["float16 with a last dimension that is no multiple of 16"]),
        (
            lambda d, s, strided, f: d != "float32" and s[-1] > 1024,
            ["bfloat16 or float16 with a last dimension over 2,048"],
        ),
        (
            lambda d, s, strided, f: s[-2] % 32 > 0,
            ["cases with a second-last dimension in input.0 that is no multiple of 32"],
        ),
        (
            lambda d, s, strided, f: s[-1] > 16 and s[-1] % 16 > 0,
            ["cases with a last dimension that is no multiple of 16 and over 16"],
        ),
        (lambda *case: True, ["every case"]),
        (lambda *case: False, []),
        (
            lambda d, s, strided, f: tail(d, s, strided, f) or (d == "float32" and strided and f == "out"),
            [
                "float16 with a last dimension that is no multiple of 16",
                "float32 with a non-contiguous input and form=out",
            ],
        ),
    ],
)
def test_the_planted_conditions_are_found(fails, conditions):
    report = run(fails)
    groups = group_failures(report)
    assert [(group.condition, group.passing) for group in groups] == [(condition, 0) for condition in conditions]
    assert sorted(x.id for group in groups for x in group.cases) == sorted(x.id for x in report.bad())


def test_a_small_run_is_enough():
    (group,) = group_failures(run(tail, count=45))
    assert group.condition == "float16 with a last dimension that is no multiple of 16"


@pytest.mark.parametrize(("count", "rate"), [(60, 0.2), (300, 0.5), (3000, 0.02), (3000, 0.9)])
def test_random_failures_get_no_condition(count, rate):
    chance = random.Random(1)
    assert [group.condition for group in group_failures(run(lambda *_: chance.random() < rate, count))] == [""]


def test_a_condition_that_only_raises_the_odds_says_how_many_pass():
    chance = random.Random(1)
    report = run(lambda dtype, *_: dtype == "bfloat16" and chance.random() < 0.3)
    (group,) = group_failures(report)
    passing = sum(x.status == "passed" and x.input_tensors[0].dtype == "bfloat16" for x in report.cases)
    assert (group.condition, group.passing) == ("bfloat16", passing)


def test_errors_are_kept_apart_from_wrong_answers():
    groups = group_failures(run(lambda d, s, strided, f: f"ValueError: {s}" if strided else d == "float16"))
    assert {(x.status, x.condition) for x in groups} == {
        ("failed", "float16"),
        ("error", "cases with a non-contiguous input"),
    }


def test_the_terminal_leads_with_the_groups_and_the_json_has_them(tmp_path):
    report = run(tail)
    write_json(report, tmp_path / "run.json")
    (group,) = json.loads((tmp_path / "run.json").read_text())["groups"]
    assert (set(group["cases"]), group["diagnosis"]["kind"]) == ({x.id for x in report.bad()}, "tail")
    lines = golden("report", tmp_path / "run.json").stdout.splitlines()
    assert lines[0] == f"{len(report.bad())} bad cases in 1 group:"
    assert lines[1].endswith("torch.add: float16 with a last dimension that is no multiple of 16")
    assert sum(line.startswith("FAILED") for line in lines) == 3
