"""Shrinking keeps what sets a fault off, and drops the rest."""

import pytest
import torch
from msgspec.structs import replace

from goldenstore.bundle import Bundle
from goldenstore.errors import UsageError
from goldenstore.execution.placement import place
from goldenstore.model.case import Recording
from goldenstore.triage.shrink.reference import Reference
from goldenstore.triage.shrink.search import Search
from tests.servers import FileServer
from tests.support import golden, record_call, record_suite, replay_case, write, write_bundle


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def shrink(recording, kernel, references=None, seconds=60):
    """The smallest case's inputs."""
    ask = Reference(recording, references or {}).ask
    search = Search(recording, replay_case(recording, kernel), lambda x: replay_case(x, kernel), ask)
    search.run(seconds)
    case, blobs = search.smallest
    assert replay_case(search.smallest, kernel).status == replay_case(recording, kernel).status != "passed"
    assert replay_case(search.smallest, (references or {}).get(case.op)).status == "passed"
    return place(case.programs[0], blobs).views


def shapes(tensors):
    return [tuple(tensor.shape) for tensor in tensors]


@pytest.mark.parametrize(("block", "smallest"), [(16, (1, 17)), (128, (1, 1))])
def test_a_tail_fault_keeps_one_whole_block_if_that_is_small(block, smallest):
    def kernel(a, b):
        return (a + b) * (torch.arange(a.shape[1]) < a.shape[1] // block * block)

    inputs = shrink(record_call("torch.add", normal(64, 1000), normal(64, 1000, seed=1)), kernel)
    assert shapes(inputs) == [smallest] * 2
    assert all((tensor == 1).all() for tensor in inputs)


def test_the_value_that_sets_a_fault_off_is_found():
    x = normal(40, 300)
    x[23, 171] = 90.25
    (found,) = shrink(record_call("torch.tanh", x), lambda x: x.sinh() / x.cosh())
    assert found.tolist() == [[90.0]]


def test_dimensions_that_must_agree_shrink_together_with_out_and_gradients():
    def kernel(a, b, out=None):
        return torch.mm(a[:, :10], b[:10], out=out)

    for recording in record_suite("""
        cases:
          - {name: a, op: torch.mm, forms: [out], args: &args [{shape: [9, 24], dtype: float32, normal: [0, 1]},
                                                               {shape: [24, 9], dtype: float32, normal: [0, 1]}]}
          - {name: b, op: torch.mm, grad: true, args: *args}
    """):
        assert shapes(shrink(recording, kernel)) == [(1, 11), (11, 1), (1, 1)]


def test_only_the_layout_that_matters_is_kept():
    def kernel(a, b):
        return a.as_strided(a.shape, (a.shape[1], 1)) + b

    a, b = shrink(record_call("torch.add", normal(30, 20).T, normal(21, 60, seed=1)[1:, ::2]), kernel)
    assert (a.shape, a.stride(), b.stride(), b.storage_offset()) == ((2, 2), (1, 2), (2, 1), 0)


def test_indices_stay_in_range():
    recording = record_call("torch.index_select", normal(50, 8), 0, torch.tensor([49, 3, 17, 30]))
    assert shapes(shrink(recording, lambda x, dim, index: x[index] * 2)) == [(1, 1), (1,)]


def test_another_failure_does_not_take_the_place_of_the_first():
    def kernel(x):
        if len(x) < 5:
            raise ValueError("too short")
        raise RuntimeError(f"{len(x)} is too long")

    assert shapes(shrink(record_call("torch.neg", normal(100)), kernel)) == [(5,)]


@pytest.mark.parametrize("op", ["my.double", "torch.neg"])
def test_an_operator_of_your_own_needs_its_reference(op):
    recording = record_call(op, normal(100), reference=lambda x: 2 * x)
    with pytest.raises(UsageError, match="--reference"):
        shrink(recording, lambda x: 3 * x)
    assert shapes(shrink(recording, lambda x: 3 * x, {op: lambda x: 2 * x})) == [(1,)]


def test_the_time_limit_leaves_the_best_so_far():
    assert shapes(shrink(record_call("torch.neg", normal(100)), torch.abs, seconds=0)) == [(100,)]


def test_a_kernel_that_crashes_does_not_take_shrink_with_it(tmp_path):
    bundle = write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.ones(100))])
    kernel = write(tmp_path / "k.py", "import os\ndef neg(x):\n    return os._exit(7) if len(x) % 2 else -x")
    words = ["--device", "cpu", "--kernel", f"torch.neg={kernel}:neg", "-o", tmp_path / "small.h5"]
    outcome = golden("shrink", bundle, *words)
    assert outcome.exit_code == 2 and "nothing to shrink" in outcome.stderr

    bundle = write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.ones(101))])
    outcome = golden("shrink", bundle, *words)
    assert outcome.exit_code == 0 and "CRASHED call/shrunk: float32[1]" in outcome.stdout
    with Bundle(tmp_path / "small.h5") as small:
        assert small.read(0).case.programs[0].describe_inputs() == ("float32[1]",)


def test_a_reference_that_crashes_costs_one_step_and_no_credential_is_kept(tmp_path):
    write_bundle(tmp_path / "b.h5", [record_call("my.copy", normal(6).to(torch.float8_e5m2), reference=torch.clone)])
    code = write(tmp_path / "k.py", """
        import os
        reference = lambda x: os.abort() if len(x) == 1 else x.clone()
        kernel = lambda x: (x.float() + 4).to(x.dtype)
    """)  # fmt: skip
    words = ["--device", "cpu", "--kernel", f"my.copy={code}:kernel", "--reference", f"{code}:reference"]
    with FileServer(tmp_path) as server:
        outcome = golden("shrink", f"{server.url}/b.h5?Signature=hunter2", *words, "-o", tmp_path / "small.h5")
        server.shutdown()
    assert outcome.exit_code == 0 and "FAILED call/shrunk: float8_e5m2[2]" in outcome.stdout
    with Bundle(tmp_path / "small.h5") as small:
        assert small.manifest.sources == ("b.h5",)


@pytest.mark.parametrize("command", ["shrink", "repro"])
def test_one_case_must_be_chosen(tmp_path, command):
    cases = [record_call("torch.neg", normal(2), case_id=name) for name in ("neg/a", "neg/b")]
    outcome = golden(command, write_bundle(tmp_path / "b.h5", cases), "-k", "neg", "-o", tmp_path / "out")
    assert outcome.exit_code == 2 and "neg/a\n  neg/b" in outcome.stderr


def test_a_shrunk_case_is_recorded_afresh_and_so_is_not_marked_as_migrated():
    def kernel(x):
        return x + 1

    case, blobs = record_call("torch.neg", normal(8, 8))
    old = Recording(replace(case, migrated_from=1), blobs)
    search = Search(old, replay_case(old, kernel), lambda x: replay_case(x, kernel), Reference(old, {}).ask)
    search.run(60)
    assert search.smallest.case.nbytes < case.nbytes and search.smallest.case.migrated_from is None
