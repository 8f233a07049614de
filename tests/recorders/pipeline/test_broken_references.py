"""A mistake in the code is an error, never fewer cases. A reference that dies costs the one call that it was making."""

import pytest
import torch

from goldenstore.bundle import Bundle
from goldenstore.errors import Unsupported
from goldenstore.model.result import Result
from goldenstore.recorders.drafting import record_case as expectations
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.drafting.dry_run import trial_results
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.edges import variants as parent
from goldenstore.recorders.pipeline.jobs import record_here
from goldenstore.recorders.pipeline.journal import Journal
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_checking import try_plan
from goldenstore.recorders.pipeline.recording import record
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.listing import list_plans
from tests.support import record_source, write

NEG = "cases: [{name: p, op: torch.neg, edges: {skip: [axes]}, args: [{shape: [4], normal: [0, 1]}]}]"
# The edge search turns this switch off for its trials, so it is on only when a variant is recorded.
WHEN_RECORDED = "torch.backends.cuda.flash_sdp_enabled()"
MISTAKES = [NameError, AttributeError, ImportError]


def raising(kind):
    def planted(*args, **kwargs):
        raise kind("planted")

    return planted


def results(source, **options):
    return [(one.id, one.status) for one in record_source(source, **options) if isinstance(one, Result)]


def with_reference(folder, body, suite=NEG):
    write(folder / "own.py", f"import os, signal, time, torch\n\ndef neg(x):\n    {body}\n    return -x\n")
    return write(folder / "s.yaml", f"reference: own.py:neg\n{suite}")


@pytest.mark.parametrize("kind", MISTAKES)
def test_a_mistake_while_deriving_edges_is_an_error(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(parent, "run_ranks", raising(kind))
    assert results(write(tmp_path / "s.yaml", NEG)) == [("s/p/edge", "error")]


@pytest.mark.parametrize("kind", [NameError, TypeError, RuntimeError])
def test_a_mistake_while_calibrating_an_edge_is_an_error(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(expectations, "calibrate", raising(kind))
    assert results(write(tmp_path / "s.yaml", NEG), patterns=("=17]",)) == [("s/p/edge[input.0.dim0=17]", "error")]


def test_a_variant_that_is_refused_only_when_recorded_is_listed_as_skipped(tmp_path):
    suite = with_reference(tmp_path, f"assert len(x) != 17 or not {WHEN_RECORDED}")
    assert results(suite, patterns=("=17]",)) == [("s/p/edge[input.0.dim0=17]", "skipped")]


def test_a_broken_reference_does_not_confirm_an_expected_error(tmp_path):
    suite = with_reference(tmp_path, "undefined", NEG.replace("edges: {skip: [axes]}", "raises: Exception"))
    assert results(suite) == [("s/p", "error")]


@pytest.mark.parametrize(("kind", "raised"), [(ValueError, Unsupported), (AttributeError, AttributeError)])
def test_a_first_trial_skips_only_what_is_refused(monkeypatch, kind, raised):
    monkeypatch.setitem(all_references(), "torch_npu.npu_fast_gelu", raising(kind))
    builder = ProgramBuilder()
    builder.step("torch_npu.npu_fast_gelu", [torch.ones(2)], {})
    with pytest.raises(raised, match="planted"):
        trial_results(builder)


def test_a_broken_reference_does_not_leave_a_test_file_to_its_own_tolerance(tmp_path, monkeypatch):
    monkeypatch.setitem(all_references(), "torch_npu.npu_fast_gelu", raising(NameError))
    text = """
        import torch, torch_npu
        from torch_npu.testing.testcase import TestCase

        class TestGelu(TestCase):
            def test_gelu(self):
                self.assertRtolEqual(torch.zeros(2), torch_npu.npu_fast_gelu(torch.zeros(2).npu()).cpu())

            def test_slip(self):
                undefined
    """
    assert [status for _, status in results(write(tmp_path / "test_a.py", text))] == ["error", "error"]


def test_a_variant_that_kills_the_reference_costs_that_variant_alone(tmp_path):
    """The first dies while it is tried, and the second only when it is calibrated."""
    whole = [one.case.id for one in record_source(write(tmp_path / "s.yaml", NEG))]
    fatal = f"len(x) == 0 or (len(x) == 33 and {WHEN_RECORDED})"
    suite = with_reference(tmp_path, f"if {fatal}: os.kill(os.getpid(), signal.SIGKILL)")
    report = record([str(suite)], tmp_path / "b.h5", RecordOptions())
    with Bundle(tmp_path / "b.h5") as bundle:
        ids = [entry.id for entry in bundle.entries()]
    assert ids == [one for one in whole if not one.endswith(("=0]", "=33]"))] and len(ids) == len(whole) - 2
    assert report.summary == {"recorded": len(ids), "skipped": 2}
    assert "signal 9" in next(iter(report.skips))


def test_a_plan_that_lost_a_worker_is_not_resumed_from_its_last_part(tmp_path):
    suite, target = with_reference(tmp_path, "if len(x) == 15: os._exit(3)"), tmp_path / "b.h5"

    def run_with_a_recipe_and_stop(jobs, recorder):
        yield from record_here([job._replace(recipe="known") for job in jobs], recorder)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record([str(suite)], target, RecordOptions(), run=run_with_a_recipe_and_stop)
    assert len(list(tmp_path.glob("b.h5.partial/*.journal"))) == 2
    assert Journal(target, resume=True).finished_plans() == {}


@pytest.mark.parametrize(("body", "status"), [("undefined", "error"), ("x.view(7)", "invalid")])
def test_check_does_not_blame_the_case_for_a_bug_in_its_reference(tmp_path, body, status):
    suite = with_reference(tmp_path, body, NEG.replace("edges: {skip: [axes]}, ", ""))
    (plan,) = list_plans([str(suite)], SourceOptions())
    assert [result.status for result in try_plan(plan)] == [status]
