"""Test files in pytest's style, which pytest itself runs against the stand-in."""

import ast

import pytest
import torch

from goldenstore.model.result import Result
from goldenstore.recorders.sources.torch_npu_tests import reading
from tests.recorders.sources.test_torch_npu_tests import record
from tests.support import replay_case, write

OUTER_CONFTEST = """
import pytest

@pytest.fixture
def size():
    return 2

@pytest.fixture(params=["float32", "float16"])
def dtype(request):
    return request.param

def pytest_addoption(parser):
    parser.addoption("--rows", default=3)
"""
INNER_CONFTEST = """
import pytest, torch

@pytest.fixture
def size(size):
    return size + 3

@pytest.fixture
def x(size, dtype, request):
    return torch.rand(request.config.getoption("--rows"), size).to(getattr(torch, dtype)).npu()
"""
TESTS = """
import os, unittest
import pytest, torch, torch_npu
from vllm_ascend.utils import enable_custom_op

enable_custom_op()
ONES = torch.ones(3)

def test_fixtures(x):
    torch.testing.assert_close(actual=x.sin().cpu(), expected=x.cpu().sin())

@pytest.mark.parametrize("power", [2, pytest.param(3, marks=pytest.mark.skipif("1 + 1 == 2", reason="odd"))])
def test_pow(power):
    assert torch.allclose(ONES.npu().pow(power).cpu(), ONES)

def test_crash():
    os._exit(3)

def test_discarded():
    assert torch.equal(ONES.npu().abs().cpu(), ONES)
    torch.allclose(ONES.npu().exp().cpu(), ONES)

def test_discarded_own_comparison():
    (ONES.npu().neg().cpu() == ONES).all()

def test_raises():
    with pytest.raises(IndexError, match="out of range") as caught:
        ONES.npu().sum(4)
    assert "Dimension" in str(caught.value)

def test_lacks_fixture(server):
    pass

def test_skips_itself():
    pytest.skip("not today")

@pytest.mark.xfail
def test_vllm_operator():
    torch.testing.assert_close(torch.ops._C_ascend.private(ONES.npu()).cpu(), ONES)

class TestPlain:
    def test_default_device(self):
        torch.set_default_device("npu")
        y = torch.ones(3).cos()
        torch.set_default_device("cpu")
        assert torch.allclose(y.cpu(), ONES.cos())

    @pytest.mark.skip(reason="slow")
    def test_skipped(self):
        assert torch.equal(ONES.npu().sqrt().cpu(), ONES)

class Old(unittest.TestCase):
    def test_loop(self):
        for n in range(2):
            with self.subTest(n):
                self.assertTrue(torch.equal(ONES.npu().relu().cpu(), ONES))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / "e2e" / "ops").mkdir(parents=True)
    write(root / "pytest.ini", "[pytest]\naddopts = -x -n 4 --junitxml=report.xml\n")
    write(root / "conftest.py", OUTER_CONFTEST)
    write(root / "e2e" / "conftest.py", "import no_such_server")
    write(root / "e2e" / "ops" / "conftest.py", INNER_CONFTEST)
    return write(root / "e2e" / "ops" / "test_ops.py", TESTS)


@pytest.fixture(scope="module")
def found(project):
    return {name.removeprefix("test_ops/"): one for name, one in record(project).items()}


def test_parameters_fixtures_and_classes_give_cases(found):
    assert {name: one.case.op for name, one in found.items() if not isinstance(one, Result)} == {
        "test_fixtures[float32][0]": "torch.Tensor.sin",
        "test_fixtures[float16][0]": "torch.Tensor.sin",
        "test_pow[2][0]": "torch.Tensor.pow",
        "test_discarded[0]": "torch.Tensor.abs",
        "test_discarded[1]": "torch.Tensor.exp",
        "test_discarded_own_comparison[0]": "torch.Tensor.neg",
        "test_raises[0]": "torch.Tensor.sum",
        "test_vllm_operator[0]": "torch.ops._C_ascend.private",
        "TestPlain.test_default_device[0]": "torch.Tensor.cos",
        "Old.test_loop[0]": "torch.Tensor.relu",
        "Old.test_loop[1]": "torch.Tensor.relu",
    }
    recording = found["test_fixtures[float16][0]"]
    assert recording.case.programs[0].describe_inputs() == ("float16[3,5]",)
    assert [replay_case(recording, kernel).status for kernel in (torch.sin, torch.tanh)] == ["passed", "failed"]
    raises = found["test_raises[0]"].case.programs[0].raises
    assert (raises.type, raises.match) == ("IndexError", "out of range")


def test_what_gives_no_case_says_why(found):
    left_out = "e2e/conftest.py is left out, as no_such_server is not installed"
    marked = ("skipped", "the test is marked as skipped; --include-skipped takes it in")
    assert {name: (one.status, one.reason) for name, one in found.items() if isinstance(one, Result)} == {
        "test_pow[3]": marked,
        "TestPlain.test_skipped": marked,
        "test_crash": ("error", "the process that ran the test exited with status 3"),
        "test_lacks_fixture": ("skipped", f"there is no fixture 'server'; {left_out}"),
        "test_skips_itself": ("skipped", "the test skipped itself: not today"),
    }
    assert found["test_pow[2][0]"].case.notes["conftest"] == left_out


def test_a_discarded_comparison_is_a_finding(found):
    cases = {name: one.case for name, one in found.items() if not isinstance(one, Result)}
    assert {name: case.notes["discarded"] for name, case in cases.items() if "comparison-discarded" in case.tags} == {
        "test_discarded[1]": "test_ops.py:21",
        "test_discarded_own_comparison[0]": "test_ops.py:24",
    }
    assert "test-disagrees" in cases["test_discarded[1]"].tags


def test_options_apply_and_the_project_is_left_clean(project):
    found = record(project, include_skipped=True, max_comparisons=1)
    cases = {name: one.case for name, one in found.items() if not isinstance(one, Result)}
    assert [name for name, case in cases.items() if "skipped-upstream" in case.tags] == [
        "test_ops/test_pow[3][0]",
        "test_ops/TestPlain.test_skipped[0]",
    ]
    assert not [name for name in cases if name.endswith("[1]")]
    files = [path.name for path in project.parents[2].rglob("*") if path.is_file()]
    assert sorted(files) == ["conftest.py"] * 3 + ["pytest.ini", "test_ops.py"]


@pytest.mark.parametrize(
    ("text", "status", "reason"),
    [
        ("import paddle\nimport torch", "skipped", "the file tests PaddlePaddle, and golden runs only tests of torch"),
        ("from mindspore import ops", "skipped", "the file tests MindSpore"),
        ("import pytest; pytest.importorskip('no_such_package')", "skipped", "the test skipped itself: could not"),
        ("import vllm_ascend.ops", "skipped", "the file needs more of vllm_ascend than its operators"),
        ("import pytest\n@pytest.mark.parametrize('a', [1])\ndef test_b(): pass", "error", "importing the file raised"),
    ],
)
def test_a_file_that_cannot_be_collected_says_why(tmp_path, text, status, reason):
    (result,) = record(write(tmp_path / "test_file.py", text)).values()
    assert (result.id, result.status, result.reason[: len(reason)]) == ("test_file", status, reason)


def test_a_broken_conftest_is_an_error(tmp_path):
    write(tmp_path / "conftest.py", "1 / 0")
    (result,) = record(write(tmp_path / "test_file.py", "def test_a(): pass")).values()
    assert (result.status, "ZeroDivisionError" in result.reason) == ("error", True)


@pytest.mark.parametrize(
    ("statement", "discarded"),
    [
        ("np.array_equal(a, b)", True),
        ("torch.all(torch.isclose(a, b)).item()", True),
        ("print('same', a.equal(b))", True),
        ("same = torch.equal(a, b)", True),
        ("assert (torch.equal(a, b), 'they differ')", True),
        ("close(a, b)", True),
        ("assert close(a, b)", False),
        ("same = torch.equal(a, b); assert same", False),
        ("self.assertTrue(torch.equal(a, b))", False),
        ("torch.testing.assert_close(a, b)", False),
        ("checked(a, b)", False),
    ],
)
def test_which_comparisons_count_as_discarded(statement, discarded):
    helpers = "def close(a, b): return a.allclose(b)\ndef checked(a, b): assert a.equal(b); return a.equal(b)\n"
    assert bool(reading.discarded_comparisons(ast.parse(f"{helpers}def test(): {statement}"))) == discarded
