"""A `repro.py` gives the verdict that replay gives."""

import runpy
import sys

import pytest
import torch
from msgspec.structs import replace

from goldenstore.errors import UsageError
from goldenstore.execution.user_code import load_function
from goldenstore.model.case import Recording
from goldenstore.model.expectation import Raises
from goldenstore.model.result import Result
from goldenstore.replay.guards import guarded_variants
from goldenstore.replay.options import ReplayOptions
from goldenstore.triage.repro.script import write_repro
from goldenstore.verdict.judging import Judging
from tests.support import record_call, record_source, record_suite, replay_case, write


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)


@pytest.fixture
def run(monkeypatch):
    """What a script complains of, or None."""

    def run_script(folder, *words):
        before = set(sys.modules)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["repro.py", *map(str, words)])
            patch.setattr(sys, "path", list(sys.path))
            patch.setattr(sys, "dont_write_bytecode", True)
            try:
                runpy.run_path(str(folder / "repro.py"), run_name="__main__")
            except SystemExit as failure:
                return failure.code
            finally:
                for name in set(sys.modules) - before:
                    if name.partition(".")[0] in ("mine", "neighbour"):
                        del sys.modules[name]

    return run_script


def repro(folder, recording, kernel=None, result=None, **judging):
    kernels = {recording.case.op: f"{kernel}:kernel"} if kernel else {}
    write_repro(folder, recording, ReplayOptions("cpu", judging=Judging(**judging), kernels=kernels), result, {})
    return folder


X, HALF = normal(6, 40), normal(6, 40, dtype=torch.bfloat16)
TIED = torch.tensor([[1.0, 3, 3, 0, 3]])
CUT = "((x.float() * y).view(torch.int32) >> 16 << 16).view(torch.float32).bfloat16()"
FAULTS = {
    "one element": ("exp", [X], "x.exp() * (1 + 1e-4 * (x == x.max()))", "x.double().exp().float()", "1 of 240"),
    "unwritten": ("zeros_like", [X], "torch.empty_like(x)", "x.abs() * 0", "nan"),
    "dtype": ("exp", [X], "x.exp().double()", "x.exp()", "float64"),
    "count": ("exp", [X], "(x.exp(), x)", "x.exp()", "returned 2 values"),
    "input": ("neg", [X], "x.neg_().clone()", "-x", "changed an input"),
    "truncation": ("mul", [HALF, HALF.flip(0)], CUT, "x * y", "output"),
    "complex": ("exp", [torch.complex(X, X.flip(0))], "x.exp().conj()", "x.exp()", "out of tolerance"),
    "large integers": ("neg", [torch.tensor([2**60 + 1])], "-x.double().long()", "-x", "1 of 1"),
    "signed zero": ("clone", [torch.tensor([-0.0])], "x + 0", "x.clone()", "1 of 1"),
    "strides": ("neg", [X.T[1:]], "-x.as_strided(x.shape, (6, 1))", "-x", "out of tolerance"),
    "reshaped": ("neg", [X[1:]], "-x.unsqueeze_(0)[0]", "-x", "changed the shape"),
    "ties": ("argmax", [TIED.exp(), 1], "x.argmin(y)", "x.argmax(y)", "1 of 1"),
    "tied twice": ("topk", [TIED, 2], "(x.topk(y)[0], torch.tensor([[1, 1]]))",
                   "(x.topk(y)[0], torch.tensor([[4, 1]]))", "output.1"),
}  # fmt: skip


@pytest.mark.parametrize(("op", "args", "faulty", "mended", "words"), FAULTS.values(), ids=FAULTS)
def test_the_script_fails_until_the_kernel_is_mended(tmp_path, run, op, args, faulty, mended, words):
    recording = record_call(f"torch.{op}", *args)
    kernel = write(tmp_path / "mine.py", f"import torch\nkernel = lambda x, y=None: {faulty}")
    result = replay_case(recording, runpy.run_path(str(kernel))["kernel"])
    folder = repro(tmp_path / "out", recording, kernel, result)
    assert result.status == "failed" and words in run(folder)
    write(kernel, f"import torch\nkernel = lambda x, y=None: {mended}")
    assert run(folder, tmp_path) is None


def test_the_folder_stands_alone_with_the_files_that_the_kernel_imports(tmp_path, run):
    kernel = write(tmp_path / "mine.py", "from neighbour import SIGN\nkernel = lambda x: x * SIGN")
    neighbour = write(tmp_path / "neighbour.py", "SIGN = 1")
    folder = repro(tmp_path / "out", record_call("torch.neg", X), kernel)
    kernel.unlink(), neighbour.unlink()
    assert "240 of 240" in run(folder)
    write(folder / "kernels/neighbour.py", "SIGN = -1")
    assert run(folder) is None
    assert str(tmp_path) not in (folder / "repro.py").read_text()


def test_random_values_are_judged(tmp_path, run):
    recording = record_call("torch.rand_like", X)
    kernel = write(tmp_path / "mine.py", "kernel = lambda x: x * 0 + 0.5")
    assert run(repro(tmp_path / "sound", recording)) is None
    assert "do not fit their distribution" in run(repro(tmp_path / "constant", recording, kernel))


def test_a_named_standard_decides_and_a_plug_in_gives_way_to_the_default(tmp_path, run):
    recording, kernel = record_call("torch.neg", X), write(tmp_path / "mine.py", "kernel = lambda x: x * -1.00001")
    assert run(repro(tmp_path / "a", recording, kernel, standards=("torch-npu", "exact"))) is None
    assert run(repro(tmp_path / "b", recording, kernel, standards=("ours",)))
    assert "calibrated in the place of the plug-in ours" in (tmp_path / "b/repro.py").read_text()


def test_the_script_uses_the_precision_mode_that_replay_saw(tmp_path, run):
    recording = record_call("torch.mm", X, X.T.contiguous())
    kernel = write(tmp_path / "mine.py", "kernel = lambda x, y: x.half().float() @ y.half().float()")
    seen = Result("call", "torch.mm", "passed", "", notes={"mode": "judged with float16 operands in matrix products"})
    assert run(repro(tmp_path / "a", recording, kernel, seen)) is None
    assert run(repro(tmp_path / "b", recording, kernel))


def test_the_script_allows_for_a_chip_that_has_no_infinity(tmp_path, run):
    recording = record_call("torch.exp", torch.tensor([1.0, 50.0]).half())
    kernel = write(tmp_path / "mine.py", "kernel = lambda x: x.float().exp().half().nan_to_num()")
    kernels = {"torch.exp": f"{kernel}:kernel"}
    for overflow in ("saturates", "infinity"):
        write_repro(tmp_path / "out", recording, ReplayOptions("cpu", kernels=kernels), None, {"overflow": overflow})
        assert bool(run(tmp_path / "out")) == (overflow == "infinity")


@pytest.mark.parametrize(("match", "found"), [("f(x", True), ("a+ ", True), ("b+", False)])
def test_an_expected_message_is_searched_for_as_in_replay(tmp_path, run, match, found):
    case, blobs = record_call("torch.neg", X)
    program = replace(case.programs[0], checks=(), raises=Raises("ValueError", match))
    recording = Recording(replace(case, programs=(program,)), blobs)
    kernel = write(tmp_path / "mine.py", "def kernel(x):\n    raise ValueError('aaa f(x')")
    assert (run(repro(tmp_path / "out", recording, kernel)) is None) == found
    assert (replay_case(recording, runpy.run_path(str(kernel))["kernel"]).status == "passed") == found


def test_a_fixed_tolerance_is_kept(tmp_path, run):
    recording, kernel = record_call("torch.neg", X), write(tmp_path / "mine.py", "kernel = lambda x: x * -1.01")
    assert run(repro(tmp_path / "loose", recording, kernel, rtol=0.02)) is None
    assert run(repro(tmp_path / "tight", recording, kernel, rtol=0.005))


def test_a_fault_that_only_the_compiler_shows(tmp_path, run):
    source = "import torch\nkernel = lambda x: x if torch.compiler.is_compiling() else -x"
    kernels = {"torch.neg": f"{write(tmp_path / 'mine.py', source)}:kernel"}
    for backend in (None, "eager"):
        options = ReplayOptions("cpu", kernels=kernels, compile_backend=backend)
        write_repro(tmp_path / "out", record_call("torch.neg", X), options, None, {})
        assert bool(run(tmp_path / "out")) == bool(backend)


def test_a_stray_write_and_a_missing_error_are_shown(tmp_path, run):
    out, raises = record_suite("""
        cases:
          - {name: a, op: torch.neg, forms: [out], args: [{shape: [3, 5], dtype: float32, normal: [0, 1]}]}
          - {name: b, op: torch.neg, args: [{values: [true], dtype: bool}], raises: {type: RuntimeError, match: bool}}
    """)
    kernel = write(tmp_path / "mine.py", """
        def kernel(x, out=None):
            return x if out is None else out.as_strided((3, 6), out.stride()).fill_(0)[:, :5].copy_(-x)
    """)  # fmt: skip
    program, blobs = next(guarded_variants(out.case.programs[0], out.blobs))
    guarded = Recording(replace(out.case, programs=(program,)), blobs)
    assert "wrote outside its output (3 of" in run(repro(tmp_path / "a", guarded, kernel))
    assert "nothing was raised" in run(repro(tmp_path / "b", raises, kernel))
    assert run(repro(tmp_path / "c", raises)) is run(repro(tmp_path / "d", guarded)) is None


@pytest.mark.parametrize("suite", ["addmm", "cat"])
def test_torch_passes_the_scripts_of_a_built_in_suite(tmp_path, run, suite):
    recordings = [x for x in record_source(f"builtin:{suite}", max_case_bytes=4096) if isinstance(x, Recording)]
    passing = [recording for recording in recordings if replay_case(recording).status == "passed"]
    assert len(passing) > 5
    assert {x.case.id: run(repro(tmp_path, x)) for x in passing} == {x.case.id: None for x in passing}


def test_text_from_a_bundle_stays_text(tmp_path, run):
    text = "名字 {0} '''\"\"\"\\\r\nraise SystemExit('ran')\x0c\u2028#"
    case, blobs = record_call("my.echo", X, text, reference=lambda x, *rest, **more: x + 1, **{text: {text: [text]}})
    (program,) = case.programs
    program = replace(program, checks=tuple(replace(value, name=text) for value in program.values()))
    recording = Recording(replace(case, id=text, programs=(program,), notes={"failure": text}), blobs)
    source = f"T = {text!r}\nkernel = lambda x, y, **more: x + ((y, more) == (T, {{T: {{T: [T]}}}}))"
    assert run(repro(tmp_path / "out", recording, write(tmp_path / "mine.py", source))) is None


@pytest.mark.parametrize("op", ["torch.load", "os.getcwd", "torch.neg(1);x", "torch_npu.npu_rms_norm"])
def test_a_name_that_is_no_operator_of_the_device_is_refused(tmp_path, op):
    with pytest.raises(UsageError, match=r"not allowed|no operator|not an operator"):
        repro(tmp_path / "out", record_call(op, X, reference=torch.neg))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return CACHE.setdefault(x.shape, -x)", "out of tolerance"),
        ("CACHE[len(CACHE)] = 1; return -x * (1 + (len(CACHE) == 1))", "first call"),
        ("y = torch.empty_like(x); ctypes.memset(y.data_ptr() + y.nbytes, 0, 4); return y.copy_(-x)", "past the end"),
    ],
)
def test_a_script_shows_what_only_the_watch_over_a_kernel_finds(tmp_path, run, body, words):
    source = "import ctypes, torch\nCACHE = {}\ndef kernel(x): "
    kernel, recording = write(tmp_path / "mine.py", source + body), record_call("torch.neg", X)
    result = replay_case(recording, runpy.run_path(str(kernel))["kernel"])
    folder = repro(tmp_path / "repro", recording, kernel, result)
    assert words in result.reason and words in run(folder)
    write(kernel, source + "return -x")
    assert run(folder, tmp_path) is None


def test_a_kernel_may_be_the_method_of_a_class(tmp_path, run):
    kernel = write(tmp_path / "mine.py", "class Negate:\n    apply = staticmethod(lambda x: x + 0)\n")
    options = ReplayOptions("cpu", kernels={"torch.neg": f"{kernel}:Negate.apply"})
    assert torch.equal(load_function(options.kernels["torch.neg"])(X), X)
    write_repro(tmp_path / "repro", record_call("torch.neg", X), options, None, {})
    assert "out of tolerance" in run(tmp_path / "repro")
