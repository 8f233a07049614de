"""A case that fails only after another names that one, and gets a rerun that fails."""

import json
import shlex

import pytest
import torch

import goldenstore
from goldenstore.model.result import Result
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.isolation import Isolator, Past
from goldenstore.replay.scheduling.tickets import Ticket, select_cases
from tests.support import golden, record_call, write, write_bundle

TICKETS = [Ticket(n, "b.h5", n, f"s/{n}", "op", 4, 1) for n in range(101)]


@pytest.fixture(autouse=True)
def no_runs_alone():
    """Leaves them on, which tests/conftest.py does not."""


def test_a_cache_that_leaves_a_scalar_out_of_its_key(tmp_path):
    calls = {"half": (4, 0.5), "twice": (4, 2.0)}
    cases = [record_call("torch.mul", torch.ones(size), gain, case_id=name) for name, (size, gain) in calls.items()]
    kernel = write(tmp_path / "k.py", "def f(x, gain, gains={}): return x * gains.setdefault(x.shape, gain)")
    bundle = write_bundle(tmp_path / "b.h5", cases)
    (bad,) = goldenstore.replay_bundle(bundle, device="cpu", kernels={"torch.mul": f"{kernel}:f"}).bad()
    assert bad.id == "twice" and bad.reason.startswith("passes alone, but not after half: ")
    again = json.loads(golden(*shlex.split(bad.rerun)[1:], "--json", "-").stdout)
    assert [case["status"] for case in again["cases"]] == ["passed", "failed"]


class Pretending(Isolator):
    """Stands in for the workers: a case fails once all the cases with these numbers have run."""

    def __init__(self, causes):
        super().__init__(ReplayOptions(device="cpu"))
        self.causes, self.trials = causes, 0

    def _status_after(self, earlier, ticket, spec):
        self.trials += 1
        return "failed" if self.causes <= {one.number for one in earlier} else "passed"

    def examined(self, number=100, status="failed", reason="wrong"):
        result = Result(f"s/{number}", "op", status, reason, rerun="alone")
        self.examine(TICKETS[number], result, Past(DeviceSpec("cpu"), TICKETS, number))
        return result


@pytest.mark.parametrize(("causes", "most_trials"), [({99}, 2), ({0}, 3), ({37}, 18), ({5, 70}, 50)])
def test_the_search_finds_just_the_cases_that_matter(causes, most_trials):
    isolator = Pretending(causes)
    rerun = shlex.split(isolator.examined().rerun)
    assert [word for word in rerun if word.startswith("s/")] == [f"s/{n}" for n in [*sorted(causes), 100]]
    assert isolator.trials <= most_trials


def test_failures_that_are_alike_cost_one_worker_and_a_hang_none():
    isolator = Pretending(set())
    results = [isolator.examined(n) for n in range(1, 50)] + [isolator.examined(50, "crashed", "timed out after 3 s")]
    assert isolator.trials == 1 and {result.rerun for result in results} == {"alone"}


def test_a_failure_that_does_not_come_back_stays_bad_and_says_so():
    result = Pretending({1000}).examined()
    assert result.status == "failed" and result.reason.startswith("passed when run again")


def test_whole_ids_run_in_the_order_given():
    selected = select_cases(TICKETS, ReplayOptions(patterns=("s/70", "s/5")), "b.h5")
    assert [(ticket.position, ticket.id) for ticket in selected] == [(0, "s/70"), (1, "s/5")]
