"""Writing a bundle from others leaves a case out only for a sound reason."""

import pytest

from goldenstore.bundle import Bundle, Manifest, container
from goldenstore.model.result import Result
from goldenstore.replay.scheduling.saved_failures import save_failures
from goldenstore.replay.scheduling.tickets import list_cases
from tests.support import golden, record_suite, write_bundle

SUITE = "{op: torch.neg, cases: [{name: n, args: [{shape: [4], dtype: float32, uniform: [1, 2]}]}]}"


def test_failures_that_share_an_id_are_all_saved_unless_they_are_equal(tmp_path):
    seeds = [0, 1, 0]
    paths = [str(write_bundle(tmp_path / f"{n}.h5", record_suite(SUITE, seed))) for n, seed in enumerate(seeds)]
    tickets = list_cases(paths)[0]
    failures = [(ticket, Result(ticket.id, ticket.op, "failed", f"fault {n}")) for n, ticket in enumerate(tickets)]
    save_failures(tmp_path / "failures.h5", tmp_path / "none", failures, Manifest())
    with Bundle(tmp_path / "failures.h5") as saved:
        cases = [saved.read(number).case for number in range(len(saved))]
    assert {case.id: case.notes["failure"] for case in cases} == {"suite/n": "fault 0", "suite/n~2": "fault 1"}


@pytest.mark.parametrize("fault", [RuntimeError("can't start new thread"), AttributeError("ours"), TypeError("ours")])
def test_our_own_trouble_is_not_damage_to_be_salvaged(tmp_path, monkeypatch, fault):
    path = write_bundle(tmp_path / "b.h5", record_suite(SUITE))
    decode = container.decode_chunk

    def fail_on_tensors(frame, into):
        if into.itemsize == 4:
            raise fault
        decode(frame, into)

    monkeypatch.setattr(container, "decode_chunk", fail_on_tensors)
    with pytest.raises(type(fault)):
        golden("merge", "--salvage", path, "-o", tmp_path / "rest.h5")
