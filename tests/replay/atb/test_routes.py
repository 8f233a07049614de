"""The three routes, on the CPU: ATB is a double, and torch_npu's operators are their references."""

import sys
from collections import Counter
from types import SimpleNamespace

import pytest
import torch

from goldenstore.errors import DeviceError, Unsupported
from goldenstore.execution.operators import Operators
from goldenstore.recorders.references import all_references
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.references.atb.rules.row import A2, Declared
from goldenstore.replay.atb.bound_params import bound_params
from goldenstore.replay.atb.card import Card
from goldenstore.replay.atb.routes import ROUTES, Route
from goldenstore.replay.atb.step import AtbCall
from goldenstore.replay.atb.torch_route.collectives import COLLECTIVES
from goldenstore.replay.atb.torch_route.route import NEAREST
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.cpu import CpuDevice
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from tests.recorders.references.atb.rows import drawn_rows, record_row, recordings, written_row
from tests.replay.atb.doubles import bindings, library
from tests.support import golden, write_bundle

ONE_CARD = [
    op.removesuffix("Operation")
    for op, operation in all_operations().items()
    if op not in COLLECTIVES and A2 in operation.chips
]
HALF_MATRIX = ("float16", [2, 3])


def label(tensor, format):
    """Makes a copy, as a cast may."""
    copy = tensor.clone()
    copy.label = format
    return copy


CARD = Card(torch.device("cpu"), label, bindings.synchronize, lambda name: all_references()[name])


@pytest.fixture
def host(monkeypatch, tmp_path):
    """A host with both ways into ATB. Gives the libraries that were loaded."""
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libatb_test_framework.so").touch()
    monkeypatch.setenv("ATB_HOME_PATH", str(tmp_path))
    loaded = []
    monkeypatch.setattr(torch, "classes", SimpleNamespace(load_library=loaded.append, OperationTorch=library))
    monkeypatch.setitem(sys.modules, "torch_atb", bindings)
    return loaded


def on_route(route, recording):
    with CpuDevice(DeviceSpec("cpu")) as device:
        device.format_cast = label
        device.unmet = lambda requires: None
        operators = Operators(stock=Route(CARD, route).operator)
        return CaseRunner(device, operators, Judge(Judging())).run(recording)


@pytest.mark.parametrize("name", ONE_CARD)
@pytest.mark.parametrize("route", ROUTES)
def test_a_route_gives_the_right_answer_or_says_why_it_cannot(host, route, name):
    results = [on_route(route, recording) for recording in recordings(name)]
    assert [(one.id, one.reason, one.traceback) for one in results if one.status not in ("passed", "skipped")] == []
    assert all(one.reason.startswith(f"the {route} route: ") for one in results if one.status == "skipped")
    reached = {
        "test-library": True,
        "torch_atb": f"{name}Param" in bindings.FIELDS and name != "ReshapeAndCache",
        "torch_npu": name in NEAREST,
    }
    assert any(one.status == "passed" for one in results) == reached[route], {one.reason for one in results}


def test_only_the_test_library_judges_error_rows(host):
    rows = [row for name in ("Linear", "Concat", "Gather", "RmsNorm") for row in drawn_rows(name, 8, invalid=True)]
    wrong_output = (Declared("float16", (9, 9)),)
    rows.append(
        written_row(
            "Gather", {}, HALF_MATRIX, ("int32", [1]), outputs=wrong_output, expected="S:ERROR_INVALID_TENSOR_DIM"
        )
    )
    rows += [written_row("Concat", {}, HALF_MATRIX, HALF_MATRIX, expected=f"{stage}:NO_ERROR") for stage in "CISE"]
    assert {row.expected[0] for row in rows} == set("CISE")
    cases = [record_row(row) for row in rows]
    for route, status in zip(ROUTES, ("passed", "skipped", "skipped"), strict=True):
        results = [on_route(route, case) for case in cases]
        assert Counter(one.status for one in results) == {status: len(rows)}, {one.reason for one in results}


@pytest.mark.parametrize(
    ("expected", "reason"),
    [
        ("I:ERROR_INVALID_TENSOR_DIM_NUM", "but got RuntimeError: I:ERROR_INVALID_TENSOR_INI_MATCH: "),
        ("S:ERROR_INVALID_TENSOR_INI_MATCH", "but got RuntimeError: I:ERROR_INVALID_TENSOR_INI_MATCH: "),
        ("C:ERROR_INVALID_PARAM", "but nothing was raised"),
    ],
)
def test_another_stage_or_status_fails(host, expected, reason):
    row = written_row("Concat", {}, ("bool", [2]), ("bool", [2]), expected=expected)
    result = on_route("test-library", record_row(row))
    assert result.status == "failed"
    assert reason in result.reason


@pytest.mark.parametrize("route", ROUTES[:2])
def test_a_kernel_that_writes_nothing_fails(host, monkeypatch, route):
    for double in (library, bindings):
        monkeypatch.setattr(double, "compute", lambda *launch: None)
    assert on_route(route, recordings("Concat")[0]).status == "failed"


def test_a_cache_of_five_axes_is_labelled_nd_and_still_written(host):
    shape = [2, 1, 2, 1, 4]
    window = {"starts": [0, 0, 1, 0, 0], "ends": shape, "strides": [1] * 5}
    row = written_row("SetValue", window, ("float16", shape), ("float16", [2, 1, 1, 1, 4]))
    assert on_route("test-library", record_row(row)).status == "passed"


@pytest.mark.parametrize("op", COLLECTIVES)
def test_torch_atb_gets_every_parameter_of_a_collective(op):
    for row in drawn_rows(op.removesuffix("Operation"), 20):
        given = bound_params(bindings, AtbCall(row.params, "", [], [], None, op, []))._as_json()
        assert {key: value for key, value in given.items() if value != {}} == row.params


def test_the_best_route_present_is_chosen(host, monkeypatch, tmp_path):
    assert Route(CARD).name == "test-library"
    (tmp_path / "lib/libatb_test_framework.so").unlink()
    assert Route(CARD).name == "torch_atb"
    with pytest.raises(DeviceError, match=r"--atb-route test-library: there is no .*libatb_test_framework.so"):
        Route(CARD, "test-library")
    monkeypatch.setitem(sys.modules, "torch_atb", None)
    assert Route(CARD).name == "torch_npu"
    with pytest.raises(DeviceError, match="torch_atb is not installed"):
        Route(CARD, "torch_atb")


def test_a_library_that_does_not_load_is_an_error_and_no_other_route_stands_in(monkeypatch, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libatb_test_framework.so").touch()
    monkeypatch.setenv("ATB_HOME_PATH", str(tmp_path))
    result = on_route("", recordings("Concat")[0])
    assert result.status == "error"
    assert "the test-library route did not load" in result.reason


def test_a_case_chooses_no_file_and_no_attribute(host, tmp_path):
    params = {"concatDim": 1, "__class__": 1, "concat_dim": 0, "_name": "x", "library": "other.so"}
    recording = record_row(written_row("Concat", params, HALF_MATRIX, HALF_MATRIX))
    assert [on_route(route, recording).status for route in ROUTES] == ["passed"] * 3
    assert host == [str(tmp_path / "lib/libatb_test_framework.so")]
    table = written_row("AllGather", {"rank": 0, "rankSize": 1, "rankTableFile": "table.json"}, HALF_MATRIX)
    for route in ROUTES[:2]:
        assert "may not name a file" in on_route(route, record_row(table)).reason
        with pytest.raises(Unsupported, match="not the name of an ATB operation"):
            Route(CARD, route).operator("atb.Prof.get_prof_stats")


def test_a_forced_route_is_in_the_rerun_command_and_needs_an_npu(tmp_path):
    assert "--atb-route torch_atb" in ReplayOptions(atb_route="torch_atb").rerun_command("a.h5", "case")
    bundle = write_bundle(tmp_path / "a.h5", recordings("Concat"))
    refused = golden("replay", bundle, "--device", "cpu", "--atb-route", "torch_atb")
    assert (refused.exit_code, "--atb-route is for NPU devices" in refused.output) == (2, True)
