"""The `calibrated` standard as replay uses it, and the benchmark's kernels on one seed."""

import math

import pytest
import torch
from msgspec.structs import replace

from goldenstore.errors import BundleError
from goldenstore.model.expectation import Interval, Selection, Stored
from goldenstore.model.result import Finding
from goldenstore.verdict.wording import describe
from tests.trial_kernels.catalogue import entries
from tests.trial_kernels.scoring import outcomes, wrongly_judged
from tests.trial_kernels.subjects import SUBJECTS, Data
from tests.trial_kernels.trial import Trial


@pytest.fixture(scope="module")
def trial():
    return Trial(torch.exp, Data(torch.float16, 0).normal(300, 301))


@pytest.mark.parametrize("subject", SUBJECTS)
def test_honest_kernels_pass_and_faulty_ones_fail(subject):
    results = list(outcomes([x for x in entries() if x.subject == subject], [0], ["calibrated"]))
    assert results
    assert [entry.name for entry in wrongly_judged(results, "calibrated")] == []


def test_a_mismatch_names_the_worst_element():
    trial = Trial(torch.mul, torch.tensor([[0.5, 1.5], [2.5, 3.5]]), torch.tensor([[3.0]]))
    (finding,) = trial.findings(torch.tensor([[1.5, 4.6], [9.0, 10.5]]))
    assert describe(finding) == (
        "output.0: 2 of 4 elements are out of tolerance; worst at [1, 0]: actual 9, expected 7.5, "
        "permitted error 1.79e-06"
    )


@pytest.mark.parametrize("wrong", [math.nan, math.inf, 0.0])
def test_one_element_in_a_late_block_is_found(trial, wrong):
    output = trial.plain[0].clone()
    output[299, 7] = wrong
    (finding,) = trial.findings(output)
    assert (finding.mismatches, finding.elements, finding.worst.index) == (1, 90300, (299, 7))


def test_structure_comes_before_numbers(trial):
    assert describe(trial.findings(trial.plain[0].T)[0]) == "output.0: shape is [301, 300], expected [300, 301]"
    assert describe(trial.findings(trial.plain[0].float())[0]) == "output.0: dtype is float32, expected float16"


def test_strides_do_not_matter(trial):
    (finding,) = trial.findings(trial.plain[0].T.contiguous().T)
    assert finding.problem is None
    assert 0 < finding.used < 0.5


def test_a_site_can_widen_the_budget(trial):
    output = trial.plain[0] * 1.01
    assert trial.findings(output)[0].problem == "mismatch"
    assert trial.findings(output, widen=20)[0].problem is None


def test_a_rule_that_does_not_fit_is_a_damaged_bundle():
    trial = Trial(torch.exp, torch.ones(5))
    value = trial.values[0]
    short, absent = Stored("float32", (2,), 0), Stored("int32", (5,), 99)
    for rule in (
        replace(value.rule, permitted=absent),
        replace(value.rule, permitted=value.expected, unspecified=short),
        replace(value.rule, any_order=3),
        replace(value.rule, rms=0.0),
        Interval(short, short),
        Selection(absent, short),
    ):
        trial.values = [replace(value, rule=rule)]
        with pytest.raises(BundleError, match="record the case again"):
            trial.findings(trial.plain)


def test_a_problem_of_another_standard_is_still_described():
    assert describe(Finding("out", "drift", figures={"by": 0.25})) == "out: drift, by 0.25"
