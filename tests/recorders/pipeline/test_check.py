"""`golden check` on what is tried on a CPU reference. ATB's rules have tests of their own."""

import json

import pytest

from goldenstore.recorders.references.atb.rules.cells import with_cells
from goldenstore.recorders.sources.atb.casefile import read_rows, write_rows
from tests.recorders.references.atb.rows import written_row
from tests.support import golden, write

REFERENCE = """
    import os, sys, time

    def f(x, fate):
        if fate == "dies":
            os._exit(9)
        if fate == "exits":
            sys.exit(0)
        if fate == "hangs":
            time.sleep(600)
        return x + 1
"""


def checked(*words):
    outcome = golden("check", *words, "--json", "-")
    return outcome.exit_code, {case["id"]: case for case in json.loads(outcome.stdout)["cases"]}


@pytest.fixture
def sources(tmp_path):
    write_rows(tmp_path / "rows.csv", [with_cells(written_row("Softmax", {"axes": [1]}, ("float16", [2, 16])))] * 2)
    cases = "[{name: a, op: torch.neg, args: &args [{values: [1.0]}]}, {name: ab, op: torch.mm, args: *args}]"
    return write(tmp_path / "s.yaml", f"cases: {cases}"), tmp_path / "rows.csv"


def test_a_reference_that_does_not_return_costs_no_other_case(tmp_path):
    write(tmp_path / "fates.py", REFERENCE)
    case = "name: a, matrix: {fate: [dies, exits, hangs, lives]}, args: [{values: [1.0]}, $fate]"
    suite = write(tmp_path / "s.yaml", f"cases: [{{{case}, op: mine.f, reference: 'fates.py:f'}}]")
    status, cases = checked(suite, "--timeout", "5")
    assert (status, [case["status"] for case in cases.values()]) == (1, ["invalid", "invalid", "invalid", "ok"])
    assert "status 9" in cases["s/a[fate=dies]"]["reason"] and "timed out" in cases["s/a[fate=hangs]"]["reason"]


def test_cases_are_selected_from_every_kind_of_source_in_order(sources):
    suite, rows = sources
    status, cases = checked(rows, suite, "-k", "s/a", "-k", "rows/2")
    assert status == 0 and [name[:6] for name in cases] == ["rows/2", "s/a"]


def test_a_repair_writes_the_selected_rows(sources, tmp_path):
    assert golden("check", *sources, "-k", "rows/2", "--repair", "-o", tmp_path / "some.csv").exit_code == 0
    assert len(list(read_rows(tmp_path / "some.csv"))) == 1


def test_a_pattern_that_selects_nothing_is_refused(sources):
    outcome = golden("check", *sources, "-k", "absent")
    assert outcome.exit_code == 2 and "matches -k 'absent'" in " ".join(outcome.output.split())
