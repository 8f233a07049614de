"""A skip needs a sound reason, and a fault of golden's own is neither a skip nor damage."""

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from goldenstore.errors import Unsupported
from goldenstore.execution.operators import Operators
from goldenstore.model.expectation import Raises
from goldenstore.model.result import Report, Result
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.cpu import CpuDevice
from goldenstore.replay.runner import CaseRunner
from goldenstore.replay.scheduling.ranks.blame import conclude
from goldenstore.replay.scheduling.ranks.group import Round
from goldenstore.replay.scheduling.ranks.worker import Ending
from goldenstore.replay.scheduling.tickets import Ticket
from goldenstore.replay.scheduling.worker import unread
from goldenstore.reports.grouping import group_failures
from goldenstore.verdict.calibrated import standard as calibrated
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from tests.support import ROOT, record_call, record_suite, replay_case

NO_KERNEL = RuntimeError("\"neg_cpu\" not implemented for 'Float', said the host")
NO_ROOM = RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8000 bytes.")


def raising(error):
    def kernel(*args, **kwargs):
        raise error

    return kernel


def replay_with(recording, operators):
    with CpuDevice(DeviceSpec("cpu")) as device:
        return CaseRunner(device, operators, Judge(Judging())).run(recording)


def one_case(entry, dtype="float32"):
    tensor = f"{{shape: [3, 4], dtype: {dtype}, fill: 1}}"
    (recording,) = record_suite(f"cases: [{{name: neg, op: torch.neg, args: [{tensor}], {entry}}}]")
    return recording


@pytest.fixture(scope="module")
def small():
    return record_call("torch.neg", torch.ones(1000))


@pytest.mark.parametrize(
    ("kernel", "text"),
    [
        (raising(RuntimeError("index 512 is out of memory bounds")), "index 512"),
        (raising(ValueError("not enough memory")), "ValueError"),
        (raising(MemoryError()), "MemoryError"),
        (raising(NO_KERNEL), "not implemented"),
        (raising(RuntimeError("NPU out of memory. Tried to allocate more than 1EB memory.")), "1EB"),
        (lambda x: torch.empty(1 << 46), "281474976710656"),
        (lambda x: np.empty(1 << 46), "TiB"),
    ],
)
def test_a_kernels_own_fault_is_an_error(small, kernel, text):
    result = replay_case(small, kernel)
    assert result.status == "error" and text in result.reason


@pytest.mark.parametrize(
    "error", [NO_ROOM, RuntimeError("NPU out of memory. Tried to allocate 16.00 KiB (NPU 0)"), Unsupported("no tails")]
)
def test_a_sound_skip_keeps_its_text(small, error):
    result = replay_case(small, raising(error))
    assert result.status == "skipped" and str(error) in result.reason


def test_a_kernel_that_the_host_lacks_keeps_its_text(small):
    result = replay_with(small, Operators(stock=lambda name: raising(NO_KERNEL)))
    assert result.status == "skipped" and "said the host" in result.reason


def test_a_kernel_under_the_inplace_name_is_not_taken_for_the_hosts():
    result = replay_with(one_case("forms: [inplace]"), Operators({"torch.Tensor.neg_": raising(NO_KERNEL)}))
    assert result.status == "error"


def test_a_wild_request_is_not_the_error_that_a_case_expects():
    recording = one_case("raises: {type: RuntimeError}", "bool")
    assert replay_case(recording, lambda x: torch.empty(1 << 46)).status == "error"


def test_a_backtracking_pattern_in_a_bundle_costs_its_case_alone(small):
    program = replace(small.case.programs[0], checks=(), raises=Raises("RuntimeError", "(.*)*(.*)*!$"))
    recording = small._replace(case=replace(small.case, programs=(program,)))
    result = replay_case(recording, raising(RuntimeError("a long message " * 9)))
    assert result.status == "error" and "backtracks past the limit" in result.reason


def test_only_a_large_case_explains_an_error_without_a_size():
    statuses = [unread(Ticket(0, "b", 0, "a", "op", size, 1), MemoryError()).status for size in (100, 1 << 30)]
    assert statuses == ["error", "skipped"]


@pytest.mark.parametrize("takes_offsets", [False, True])
def test_refusing_every_guard_layout_is_noted(takes_offsets):
    def kernel(x, out=None):
        if out is not None and (not out.is_contiguous() or (out.storage_offset() and not takes_offsets)):
            raise ValueError("a plain tensor is needed")
        return torch.neg(x, out=out)

    result = replay_case(one_case("forms: [out]"), kernel)
    assert (result.status, "unchecked" in result.notes) == ("passed", not takes_offsets)


def test_a_fault_in_the_judge_is_not_damage(small, monkeypatch):
    monkeypatch.setattr(calibrated, "_apply_rule", raising(RuntimeError("planted")))
    result = replay_case(small)
    assert (result.status, result.damaged) == ("error", False)
    assert "could not be judged" in result.reason and "planted" in result.traceback


def test_running_out_of_memory_while_judging_keeps_a_known_failure(small, monkeypatch):
    monkeypatch.setattr(calibrated, "_apply_rule", raising(NO_ROOM))
    assert replay_case(small).status == "skipped"
    assert replay_case(small, lambda x: x.neg_().clone()).status == "failed"


def test_one_ranks_skip_does_not_hide_anothers_error():
    results = [Result("a", "op", "skipped", "no tails"), Result("a", "op", "error", "ValueError: boom")]
    heard = Round({rank: Ending(result, True, at=rank) for rank, result in enumerate(results)})
    result = conclude(Ticket(0, "b", 0, "a", "op", 100, 2), heard, timeout=600)
    assert (result.status, result.reason) == ("error", "rank 1: ValueError: boom")


def test_a_result_names_nobodys_folders(small, tmp_path):
    result = replay_case(small, lambda x: (tmp_path / "table.bin").read_bytes())
    text = result.reason + result.traceback
    assert "table.bin" in result.reason and "test_skip_reasons.py" in result.traceback
    assert str(tmp_path) not in text and str(ROOT) not in text and 'File "/' not in text


@pytest.mark.parametrize("alphabet", ["0123456789abcdef", "ghijklmnopqrstuv"])
@pytest.mark.parametrize("prefix", ["0x", ""])
def test_equal_faults_form_one_group_whatever_their_addresses(alphabet, prefix):
    random = np.random.default_rng(0)
    texts = [f"RuntimeError: bad access at {prefix}{''.join(random.choice(list(alphabet), 12))}" for _ in range(1000)]
    texts += ["ValueError: another fault"] * 5
    results = [Result(f"case{number}", "torch.neg", "error", text) for number, text in enumerate(texts)]
    assert [len(group.cases) for group in group_failures(Report("replay", results))] == [1000, 5]
