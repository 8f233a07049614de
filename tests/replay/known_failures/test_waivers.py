"""A waiver covers a known failure, and no other."""

import datetime

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from goldenstore.errors import SourceError
from goldenstore.model.result import Report, Result
from goldenstore.replay.known_failures import waiver_patterns
from goldenstore.replay.known_failures.waivers import Waiver, Waivers, load_waivers
from goldenstore.reports.json_report import write_json
from tests.support import golden, record_call, replay_case, write

KERNELS = {
    "2% off": lambda x: x.exp() * 1.02,
    "2.1% off": lambda x: x.exp() * 1.021,
    "50% off": lambda x: x.exp() * 1.5,
    "one element off": lambda x: torch.cat([x[:1].exp() * 1.02, x[1:].exp()]),
    "NaN": lambda x: x * torch.nan,
    "wrong shape": lambda x: x.exp()[1:],
    "raises": lambda x: x[1000],
}


@pytest.fixture(scope="module")
def recording():
    return record_call("torch.exp", torch.linspace(0, 1, 64, dtype=torch.float16), case_id="w/exp")


def waived(tmp_path, result, *entries):
    text = "".join(f"- {{case: {result.id}, reason: known, {entry}}}\n" for entry in entries or [""])
    Waivers(load_waivers(write(tmp_path / "w.yaml", text)), [result.id]).apply(result, {})
    return result


@pytest.mark.parametrize(
    ("pattern", "case_id", "covered"),
    [
        ("w/case1", "w/case10", False),
        ("w/case1*", "w/case10", True),
        ("w/case1", "w/case1[dtype=float16]", True),
        ("float16", "mm[dtype=bfloat16]", False),
        ("*float16", "mm[dtype=bfloat16]", True),
        ("float16", "cast[from=bfloat16,to=float16]", True),
        ("mm/*float", "mm/basic[dtype=float16]", False),
        ("mm/*n=1", "mm/basic[n=12,n=1]", True),
        ("add", "index_add/basic", False),
        ("p=1", "norm[p=1.5]", False),
        ("eps=1e", "norm[eps=1e-05]", False),
        ("Linear", "atb.Linear/3", True),
        ("矩阵", "矩阵乘/1", False),
    ],
)
def test_a_pattern_does_not_split_a_word_or_number(pattern, case_id, covered):
    result = Result(case_id, "op", "failed", "wrong")
    Waivers([Waiver((pattern,), "known", (), {})], [case_id]).apply(result, {})
    assert (result.status == "waived") == covered


@given(st.lists(st.text("ab/*", min_size=1, max_size=7), max_size=30), st.text("ab/", max_size=12))
def test_the_index_finds_what_trying_every_pattern_would(patterns, case_id):
    patterns = [*patterns, case_id[1:], f"*{case_id[2:6]}*"]
    found = waiver_patterns.PatternIndex(patterns, []).covering(case_id)
    assert set(found) == {pattern for pattern in patterns if waiver_patterns.covers(pattern, case_id)}


@pytest.mark.parametrize("form", ["w/case{}[n=1]", "w/case{}", "*/case{}[*n=1*"])
def test_a_case_is_not_tried_against_every_waiver(monkeypatch, form):
    tried, covers = [], waiver_patterns.covers
    monkeypatch.setattr(waiver_patterns, "covers", lambda *pair: tried.append(pair) or covers(*pair))
    results = [Result(f"w/case{number}[n=1]", "op", "failed", "wrong") for number in range(1000)]
    listed = [Waiver((form.format(number),), str(number), (), {}) for number in range(1000)]
    waivers = Waivers(listed, [result.id for result in results])
    for number, result in enumerate(results):
        waivers.apply(result, {})
        assert result.reason == f"{number} (failed: wrong)"
    assert len(tried) <= 3 * len(results)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_ceiling_waives_only_a_small_error(tmp_path, recording, kernel):
    known = replay_case(recording, KERNELS["2% off"]).outputs[0].used
    result = waived(tmp_path, replay_case(recording, KERNELS[kernel]), f"max_error: {known * 1.5}")
    assert (result.status == "waived") == (kernel in ("2% off", "2.1% off", "one element off"))
    assert ("not_waived" in result.notes) == result.is_bad()


def test_a_waiver_expires_and_a_later_one_may_take_over(tmp_path):
    past, future = (f"expires: {datetime.date.today() + datetime.timedelta(days)}" for days in (-1, 1))
    expired = waived(tmp_path, Result("a", "op", "failed", "wrong"), past)
    assert expired.status == "failed" and "expired on" in expired.notes["not_waived"]
    assert waived(tmp_path, Result("a", "op", "failed", "wrong"), past, future).status == "waived"


@pytest.mark.parametrize(
    "entry", ["expires: 01/02/2027", "expires: 2027-02-30", "expires: ", "max_error: 0.02", "max_error: 2%"]
)
def test_a_doubtful_date_or_ceiling_is_refused(tmp_path, entry):
    with pytest.raises(SourceError, match=f"line 1: '{entry.partition(':')[0]}' is a"):
        waived(tmp_path, Result("a", "op", "failed", "wrong"), entry)


def diff(tmp_path, old, new):
    for name, result in (("old", old), ("new", new)):
        write_json(Report("replay", [waived(tmp_path, result)]), tmp_path / f"{name}.json")
    return golden("diff", tmp_path / "old.json", tmp_path / "new.json").exit_code


@pytest.mark.parametrize("judging", [{}, {"rtol": 0.005}])
@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("2% off", "2.1% off", 0),
        ("50% off", "2% off", 0),
        ("raises", "raises", 0),
        ("NaN", "NaN", 0),
        ("2% off", "50% off", 1),
        ("one element off", "2% off", 1),
        ("2% off", "NaN", 1),
        ("2% off", "wrong shape", 1),
        ("2% off", "raises", 1),
    ],
)
def test_diff_notices_a_waived_case_that_got_worse(tmp_path, recording, old, new, status, judging):
    assert diff(tmp_path, *(replay_case(recording, KERNELS[name], **judging) for name in (old, new))) == status


@pytest.mark.parametrize(
    ("reason", "status"),
    [
        ("RuntimeError: error code is 161002 [PID: 88] at 0x7fe0", 0),
        ("RuntimeError: error code is 507015 [PID: 7] at 0x55ab", 1),
        ("IndexError: out of range", 1),
    ],
)
def test_diff_tells_another_error_from_another_address(tmp_path, reason, status):
    old = Result("a", "op", "error", "RuntimeError: error code is 161002 [PID: 7] at 0x55ab")
    assert diff(tmp_path, old, Result("a", "op", "error", reason)) == status
