import pytest
import torch

from goldenstore.errors import SourceError
from goldenstore.execution.placement import place
from goldenstore.model.arguments import Constant
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from goldenstore.recorders.sources.listing import list_plans
from tests.support import golden, replay_case

pytest.importorskip("expecttest", reason="needs the extra 'opinfo'")


def record(pattern, form="", dtypes=("float32",), max_samples=3, seed=0):
    options = RecordOptions(SourceOptions(seed, dtypes=dtypes, max_samples=max_samples), (form,) if form else ())
    return [x for plan in list_plans([f"opinfo:{pattern}"], options.source) for x in record_plan(plan, options)]


def statuses(recordings, kernel=None):
    return {replay_case(recording, kernel).status for recording in recordings}


class WrongSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sin()

    @staticmethod
    def backward(ctx, upstream):
        return upstream


def test_each_form_catches_its_own_fault():
    def ignores_strides(x):
        return x.as_strided(x.shape, torch.empty(x.shape).stride()).sin()

    calls, strided, gradients = (record("sin", f"/{form}-") for form in ("call", "noncontiguous", "grad"))
    assert statuses(calls + strided + gradients) == {"passed"}
    assert (statuses(calls, ignores_strides), statuses(strided, ignores_strides)) == ({"passed"}, {"failed"})
    assert (statuses(calls, WrongSlope.apply), statuses(gradients, WrongSlope.apply)) == ({"passed"}, {"failed"})


def test_error_inputs_must_raise():
    errors = record("dot", "/raises-")
    assert (statuses(errors), statuses(errors, lambda x, y: x)) == ({"passed"}, {"failed"})


@pytest.mark.parametrize(
    ("pattern", "op"),
    [
        ("where", "torch.where"),
        ("einsum", "torch.einsum"),
        ("polygamma.polygamma_n_1", "torch.polygamma"),
        ("torch.nn.functional.embedding", "torch.nn.functional.embedding"),
        ("expand", "torch.Tensor.expand"),
        ("mT", "torch.Tensor.mT"),
        ("uniform", "torch.Tensor.uniform_"),
        ("masked.amax", "torch.masked.amax"),
        ("empty_like", "torch.empty_like"),
    ],
)
def test_wrapped_operators_become_their_public_call(pattern, op):
    recordings = record(pattern, "/call-", max_samples=2)
    status = "inconclusive" if pattern == "empty_like" else "passed"
    assert ({x.case.op for x in recordings}, statuses(recordings)) == ({op}, {status})


def test_a_factory_runs_on_the_device():
    for recording in record("arange", "/call-") + record("signal.windows.hann", "/call-"):
        assert recording.case.programs[0].steps[0].kwargs["device"] == Constant("device", "target")


def test_a_decomposition_may_choose_its_signs_but_not_its_values():
    def svd_with(sign_u, sign_v):
        def kernel(*args, **kwargs):
            u, s, vh = torch.linalg.svd(*args, **kwargs)
            return sign_u * u, s, sign_v * vh

        return kernel

    recordings = [x for x in record("linalg.svd", "/call-", max_samples=8) if len(x.case.programs[0].steps) > 1]
    assert (statuses(recordings, svd_with(-1, -1)), statuses(recordings, svd_with(-1, 1))) == ({"passed"}, {"failed"})


def test_a_samples_data_depends_on_the_seed_and_not_on_the_cap():
    def data(**options):
        recordings = record("mm", "/call-", **options)
        return {x.case.id: [y.tolist() for y in place(x.case.programs[0], x.blobs).views] for x in recordings}

    few, many = data(max_samples=1), data(max_samples=100)
    assert len(few) == 1 < len(many) and few == {key: many[key] for key in few}
    assert data(max_samples=100, seed=1) != many


def test_a_sample_made_of_empty_tensors_holds_nothing_from_memory():
    (recording,) = record("aminmax", "/raises-3", max_samples=100)
    assert all(x.isnan().all() for x in place(recording.case.programs[0], recording.blobs).views[1:3])


def test_dtypes():
    def plans(pattern, *dtypes):
        return [x.id for x in list_plans([f"opinfo:{pattern}"], SourceOptions(dtypes=dtypes)) if "dtype" in x.id]

    assert plans("sin") == [f"opinfo/sin[dtype={dtype}]" for dtype in ("float32", "float16", "bfloat16")]
    assert plans("gcd") == ["opinfo/gcd[dtype=int64]"]
    (result,) = record("gcd", dtypes=("float16",))
    assert isinstance(result, Result) and result.reason == "the CPU has no float16 kernel"


def test_mistakes_are_named(tmp_path):
    with pytest.raises(SourceError, match=r"did you mean 'nn\.functional\.gelu'"):
        record("gelu")
    assert "did you mean 'float16'" in golden("record", "opinfo:mm", "--dtype", "flaot16", "-o", tmp_path / "b").output
    assert "for opinfo" in golden("record", "builtin:mm", "--dtype", "fp16", "-o", tmp_path / "b").output
