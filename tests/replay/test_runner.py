"""Each check of a replay, against a kernel with the fault that it is there to find."""

import itertools

import pytest
import torch

from tests.support import (
    record_call,
    record_suite,
    replay_case,
)


@pytest.fixture(scope="module")
def cases():
    recordings = record_suite("""
        op: torch.add
        cases:
          - name: add
            args: &operands
              - {shape: [4, 9], dtype: float32, uniform: [1, 2]}
              - {shape: [4, 9], dtype: float32, uniform: [1, 2]}
            forms: [call, out, inplace]
          - {name: agree, args: *operands, forms: [out], agree: true}
          - {name: grad, args: *operands, grad: true}
          - {name: steady, args: *operands, settings: {deterministic: true}}
          - {name: future, args: *operands, requires: {torch: "99.0"}}
          - {name: chip, args: *operands, requires: {soc: [Ascend310P], cann: "99.0"}}
          - {name: minus-one, args: [{values: [[-3, -3], [-3, -3]]}, 2], forms: [out]}
          - name: refusal
            args: [{values: [3, -5], dtype: int32}, 1.5]
            forms: [inplace]
            raises: {type: RuntimeError, match: "can't be cast"}
    """)
    return {recording.case.id.removeprefix("suite/"): recording for recording in recordings}


def clobbers(x, y):
    result = x + y
    y[2, 3] = 0
    return result


def one_wrong(x, y):
    result = x + y
    result[3, 8] += 0.001
    return result


def forgets_a_row(x, y):
    result = torch.empty_like(x)
    result[:3] = x[:3] + y[:3]
    return result


def writes_past_the_end(x, y, out):
    torch.add(x, y, out=out)
    end = out.storage_offset() + 3 * out.stride(0) + 9
    if out.untyped_storage().nbytes() > 4 * end:
        out.as_strided((1,), (1,), end).zero_()
    return out


def returns_a_copy(x, y, out):
    return torch.add(x, y, out=out).clone()


def differs_with_out(x, y, out=None):
    return x + y if out is None else out.copy_(torch.nextafter(x + y, x))


def truncates_then_refuses(x, y):
    x += 1
    raise RuntimeError("can't be cast")


def raising(error):
    def kernel(*args):
        raise error

    return kernel


def test_torch_and_a_sound_kernel_pass(cases):
    for name, recording in cases.items():
        expected = "skipped" if name == "future" else "passed"
        assert replay_case(recording).status == replay_case(recording, torch.add).status == expected, name


@pytest.mark.parametrize(
    ("case", "kernel", "status", "complaint"),
    [
        ("add[form=call]", clobbers, "failed", "input.1: the operator changed an input"),
        ("add[form=call]", lambda x, y: (x + y).T, "failed", "shape is"),
        ("add[form=call]", lambda x, y: (x + y).double(), "failed", "dtype is"),
        ("add[form=call]", lambda x, y: (x + y, x), "failed", "returned 2 values"),
        ("add[form=call]", lambda x, y: None, "failed", "no tensor"),
        ("add[form=call]", forgets_a_row, "failed", "9 of 36"),
        ("add[form=call]", raising(ValueError("boom")), "error", "ValueError: boom"),
        ("add[form=call]", raising(SystemExit(0)), "error", "SystemExit"),
        ("add[form=call]", raising(MemoryError()), "error", "MemoryError"),
        ("add[form=out]", lambda x, y, out: out, "failed", "36 of 36"),
        ("add[form=out]", returns_a_copy, "failed", "is a copy"),
        ("add[form=out]", writes_past_the_end, "failed", "wrote outside its output"),
        ("add[form=inplace]", torch.sub, "failed", "36 of 36"),
        ("minus-one[form=out]", lambda x, y, out: out, "failed", "among guard cells"),
        ("agree[form=out]", differs_with_out, "failed", "bit for bit"),
        ("grad", lambda x, y: x + y.detach(), "failed", "grad.1"),
        ("refusal[form=inplace]", lambda x, y: x, "failed", "nothing was raised"),
        ("refusal[form=inplace]", raising(RuntimeError("other")), "failed", "but got RuntimeError: other"),
        ("refusal[form=inplace]", raising(ValueError("can't be cast")), "failed", "but got ValueError"),
        ("refusal[form=inplace]", truncates_then_refuses, "failed", "changed an input"),
    ],
)
def test_a_fault_gets_the_right_complaint(cases, case, kernel, status, complaint):
    result = replay_case(cases[case], kernel)
    assert (result.status, complaint in result.reason) == (status, True), result.reason


def test_a_failure_locates_the_worst_element(cases):
    (finding,) = replay_case(cases["add[form=call]"], one_wrong).outputs
    assert (finding.name, finding.mismatches, finding.elements, finding.worst.index) == ("output", 1, 36, (3, 8))
    assert finding.worst.actual - finding.worst.expected == pytest.approx(0.001, rel=1e-3)
    assert 0 < finding.worst.permitted < 1e-5


def test_a_kernel_may_insist_on_a_contiguous_out(cases):
    def flat_add(x, y, out):
        out.view(-1).copy_((x + y).view(-1))
        return out

    assert replay_case(cases["add[form=out]"], flat_add).status == "passed"


def test_an_unmet_requirement_is_not_a_strict_skip(cases):
    assert replay_case(cases["future"]).requires_unmet


@pytest.mark.parametrize(
    ("case", "errors", "status"),
    [
        ("add[form=call]", [0, 0, 1], "flaky"),
        ("add[form=call]", [1, 2, 3], "flaky"),
        ("add[form=call]", [1, 1, 1], "failed"),
        ("add[form=call]", [0, 2e-7, 0], "passed"),
        ("steady", [0, 2e-7, 0], "flaky"),
    ],
)
def test_repeats_that_disagree_are_flaky(cases, case, errors, status):
    offsets = itertools.cycle(errors)

    def kernel(x, y):
        result = x + y
        result[0, 0] += next(offsets)
        return result

    assert replay_case(cases[case], kernel, repeat=3).status == status


def test_a_kernel_may_not_reshape_its_input():
    recording = record_call("torch.neg", torch.arange(3.0))
    result = replay_case(recording, lambda x: -x.unsqueeze_(0)[0])
    assert (result.status, result.reason) == ("failed", "input.0: the operator changed the shape of this input")
    shared = torch.arange(4.0)
    assert replay_case(record_call("torch.Tensor.resize_as_", shared[:], shared.view(2, 2))).status == "passed"


def test_a_kernel_that_leaves_gradients_off_costs_no_other_case():
    replay_case(record_call("torch.neg", torch.ones(3)), lambda x: torch.set_grad_enabled(False) and -x)
    assert torch.is_grad_enabled()
