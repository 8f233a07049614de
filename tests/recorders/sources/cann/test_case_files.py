"""ATK and TTK files, written here in their formats, through `record` and `check`."""

import json
import math
import re

import pytest
import torch

from goldenstore.errors import SourceError
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import load
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.drafting.operator_names import require_reference
from goldenstore.recorders.pipeline.checking import check
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from goldenstore.recorders.sources.cann.expressions import FUNCTIONS, callee_named
from goldenstore.recorders.sources.cann.mapping import Functions
from goldenstore.recorders.sources.cann.table import operator_map
from goldenstore.recorders.sources.listing import expand_source, list_plans
from tests.support import golden, replay_case, write

HEADER = "testcase_name,op_name,input_shapes,input_dtypes,output_shapes,output_dtypes,attributes,input_data_ranges"
ADD = """sum,add,"((2, 3), (3,))","('float32',)","((2, 3),)","('float32',)",{},"((1, 2), (5, 5))\""""


def tensor(shape, dtype="fp32", values=(-5, 5), **more):
    return {"name": "", "type": "tensor", "dtype": dtype, "shape": shape, "range_values": values, **more}


def number(value, dtype="int"):
    return {"name": "", "type": "attr", "dtype": dtype, "shape": None, "range_values": value}


def atk(folder, operator, *inputs, **more):
    case = {"id": 0, "name": "free", "aclnn_name": operator, "api_type": "own", "inputs": inputs, **more}
    return write(folder / "atk.json", json.dumps([case]))


def ttk(folder, *rows, columns=""):
    return write(folder / "ttk.csv", "\n".join([HEADER + columns, *rows]) + "\n")


def recorded(path, **source):
    options = RecordOptions(SourceOptions(**source))
    return [outcome for plan in list_plans([str(path)], options.source) for outcome in record_plan(plan, options)]


def only(path, **source):
    (recording,) = recorded(path, **source)
    assert not isinstance(recording, Result), f"{recording.reason}\n{recording.traceback}"
    return recording


def inputs_of(recording):
    return [view.detach() for view in place(recording.case.programs[0], recording.blobs).views]


def expected_of(recording):
    return [load(value.expected, recording.blobs).double() for value in recording.case.programs[0].values()]


def test_an_atk_case_keeps_its_dtypes_shapes_ranges_and_format(tmp_path):
    first = tensor([2, 3, 4, 5], "fp16", [1, 2], format="NCHW")
    recording = only(atk(tmp_path, "Rsub", first, tensor([5], "fp16", 7), number(3)))
    x, _ = inputs_of(recording)
    assert (recording.case.op, x.dtype, x.shape) == ("torch.rsub", torch.float16, (2, 3, 4, 5))
    assert 1 <= x.min() < x.max() <= 2
    assert [view.format for view in recording.case.programs[0].views] == [0, None]
    torch.testing.assert_close(expected_of(recording)[0], 7 - 3 * x.double())
    assert replay_case(recording).status == "passed"
    assert replay_case(recording, kernel=torch.sub).status == "failed"


def test_an_integer_range_of_atk_stops_short_of_its_end(tmp_path):
    recording = only(atk(tmp_path, "Neg", tensor([200], "int32", [0, 3])))
    assert set(inputs_of(recording)[0].tolist()) == {0, 1, 2}


def test_a_normal_distribution_takes_its_mean_and_deviation_from_the_file(tmp_path):
    (x,) = inputs_of(only(atk(tmp_path, "Neg", tensor([2000], values={"name": "nd", "mean": [50, 50], "std": [2, 2]}))))
    assert (x.mean().item(), x.std().item()) == pytest.approx((50, 2), abs=0.2)


def test_gradients_errors_and_settings_are_kept(tmp_path):
    recording = only(atk(tmp_path, "Mul", tensor([4], backward=True), tensor([4], values=3)))
    assert [value.name for value in recording.case.programs[0].values()] == ["output", "grad.0"]
    torch.testing.assert_close(expected_of(recording)[1], 3 * inputs_of(recording)[2].double())
    recording = only(atk(tmp_path, "Mul", tensor([4]), tensor([5]), expected_error_msg="tensor a (4)"))
    assert replay_case(recording).status == "passed"
    assert replay_case(recording, kernel=lambda x, y: x).status == "failed"
    recording = only(atk(tmp_path, "Mm", tensor([2, 2]), tensor([2, 2]), tensor([2, 2]), number(3)))
    assert recording.case.settings == {"cube_math_type": "USE_HF32"}


def test_inputs_that_are_meant_to_be_refused_are_not_repaired(tmp_path):
    inputs = tensor([2, 3]), tensor([2], "int64", 9), number(4), number(-1), number(False, "bool")
    (skipped,) = recorded(atk(tmp_path, "EmbeddingDenseBackward", *inputs, expected_error_msg="out of range"))
    assert "expects an error" in skipped.reason
    assert (
        only(atk(tmp_path, "EmbeddingDenseBackward", *inputs)).case.notes["changed"] == "input 1 is drawn from 0 to 3"
    )


def test_check_takes_a_call_that_returns_no_tensor(tmp_path):
    (result,) = check([str(atk(tmp_path, "Equal", tensor([2]), tensor([2])))])[0].cases
    assert result.status == "ok"


def test_a_backward_operator_is_reached_through_its_forward_call(tmp_path):
    recording = only(atk(tmp_path, "LogSigmoidBackward", tensor([6], values=2), tensor([6]), tensor([1])))
    torch.testing.assert_close(expected_of(recording)[0], 2 * torch.sigmoid(-inputs_of(recording)[0].double()))


def test_only_a_plain_function_case_is_trusted_to_name_its_call(tmp_path):
    assert only(atk(tmp_path, "New", tensor([3]), name="torch.square", api_type="function")).case.op == "torch.square"
    (skipped,) = recorded(atk(tmp_path, "New", tensor([3]), name="torch.square"))
    assert (skipped.status, "no entry for aclnnNew" in skipped.reason) == ("skipped", True)


def test_a_ttk_row_keeps_its_values_and_soc(tmp_path):
    row = """r,relu,"((50,),)",float32,"((50,),)",float32,,"((-1, 1, nan, inf),)","('Ascend950',)\""""
    recording = only(ttk(tmp_path, row, columns=",soc_series"))
    (x,) = inputs_of(recording)
    assert {-1, 1, math.inf} <= set(x.tolist())
    assert x.isnan().sum() == 1
    assert recording.case.requires.soc == ("Ascend950",)
    assert recorded(tmp_path / "ttk.csv", soc="Ascend910B")[0].reason == "the case is for Ascend950"


def test_an_attribute_gives_the_values_of_the_input_of_its_name(tmp_path):
    row = """r,reduce_sum,"((2, 3), (1,))","('float32', 'int32')","((2,),)",float32,{'axes': [1]},"""
    recording = only(ttk(tmp_path, row))
    torch.testing.assert_close(expected_of(recording)[0], inputs_of(recording)[0].double().sum(1))


def test_indices_that_must_not_repeat_do_not(tmp_path):
    shapes, dtypes = "((6, 4), (5, 4), (5, 4))", "('float32', 'int64', 'float32')"
    recording = only(ttk(tmp_path, f'r,scatter_elements,"{shapes}","{dtypes}","((6, 4),)",float32,,'))
    for column in inputs_of(recording)[1].T.tolist():
        assert len(set(column) & set(range(6))) == 5


def test_aclnn_and_torch_rows_record_with_their_strides(tmp_path):
    path = write(
        tmp_path / "rows.csv",
        """\
        testcase_name,api_name,tensor_view_shapes,tensor_dtypes,tensor_view_strides,attributes
        a,aclnnSub,"((2,3),(2,3),(2,3))","('float32',)","((1,2),)",{'alpha': 2}
        b,torch.sub,"((2,3),(2,3))","('float32',)","((1,2),)",{'alpha': 2}
        """,
    )
    for recording in recorded(path):
        x, y = inputs_of(recording)
        assert (x.stride(), y.stride()) == ((1, 2), (3, 1))
        torch.testing.assert_close(expected_of(recording)[0], x.double() - 2 * y.double())


@pytest.mark.parametrize(
    ("old", "new", "status", "reason"),
    [
        ("{}", "{'mode': 1}", "unsupported", "does not know the attribute 'mode'"),
        ('"((2, 3),)"', '"((3, 2),)"', "unsupported", "where the row declares float32[3, 2]"),
        ("(3,))", "(4,))", "unsupported", "refuses the call"),
        ("'float32',", "'hifloat8',", "unsupported", "no dtype hifloat8"),
        (",add,", ",unheard_of,", "unsupported", "--op-map"),
        ("{}", "__import__('os').getpid()", "invalid", "is not a literal"),
        ("(5, 5)", "(5, 'x')", "invalid", "is not a range"),
        ('"((1, 2), (5, 5))"', "((1, 2), (5, 5))", "invalid", "more cells than the header"),
    ],
)
def test_a_row_that_cannot_be_mapped_says_why_and_spares_the_others(tmp_path, old, new, status, reason):
    path = ttk(tmp_path, ADD.replace(old, new), ADD)
    bad, good = check([str(path)])[0].cases
    assert (bad.status, good.status, good.id) == (status, "ok", "ttk/sum~2")
    assert reason in bad.reason
    assert reason in recorded(path)[0].reason


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n,,,\n" + text + ",,,,\n\n",
        lambda text: text.replace(HEADER, HEADER.upper().replace(",", ", ")),
        lambda text: HEADER.replace(",", ";") + "\nsum;add;((2,3),(3,));float32;((2,3));float32;;((1,2),(5,5))",
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_case(tmp_path, saved):
    path = ttk(tmp_path, ADD)
    clean = only(path)
    path.write_bytes(saved(path.read_text()).encode())
    assert only(path).case == clean.case


def test_a_file_that_cannot_be_read_names_the_cause(tmp_path):
    path = ttk(tmp_path, ADD)
    path.write_bytes(path.read_text().encode("utf-16"))
    with pytest.raises(SourceError, match="save it as UTF-8"):
        recorded(path)
    with pytest.raises(SourceError, match="not an ATK case file"):
        recorded(write(tmp_path / "report.json", '{"cases": []}'))


def test_files_in_a_folder_are_told_apart_by_their_content(tmp_path):
    atk(tmp_path, "Abs", tensor([1]))
    ttk(tmp_path, ADD)
    write(tmp_path / "report.json", '{"cases": []}')
    write(tmp_path / "other.csv", "OpName|OpParam|InNum|InDType|InFormat|InShape")
    assert [kind for kind, _, _ in expand_source(str(tmp_path))] == [".json", ".csv", "ttk"]


def test_the_built_in_map_names_only_operators_that_the_cpu_can_run():
    assert all(callable(getattr(Functions, name)) for name in FUNCTIONS)
    written = re.findall(r"([\w.]+\.\w+)\(", " ".join(entry.expression for entry in operator_map(()).values()))
    operators = set(map(callee_named, written))
    assert len(operators) > 300
    for op in operators:
        require_reference(op)


def test_a_users_map_adds_and_replaces_entries(tmp_path):
    path = ttk(tmp_path, ADD, ADD.replace(",add,", ",mine,"))
    own = write(tmp_path / "map.yaml", "operators:\n  add | mine(x, y, scale=4): torch.add(x, y, alpha=scale / 2)")
    for recording in recorded(path, op_maps=(own,)):
        torch.testing.assert_close(expected_of(recording)[0], inputs_of(recording)[0].double() + 10)
    assert "2 ok" in golden("check", path, "--op-map", own).output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("f(x): open(x)", "neither an operator nor a function"),
        ("f(x): torch.abs(x.__class__)", "cannot hold"),
        ("f(x): torch.abs(y)", "'y' is not one of the parameters"),
        ("f: torch.abs(x)", "give the operator's parameters"),
    ],
)
def test_a_faulty_map_is_refused_with_its_line(tmp_path, line, message):
    with pytest.raises(SourceError, match=f"line 2: .*{message}"):
        operator_map([write(tmp_path / "map.yaml", f"operators:\n  {line}")])


def test_a_golden_script_gives_the_expected_values_and_may_replace_the_inputs(tmp_path):
    script = write(
        tmp_path / "own_golden.py",
        """\
        import numpy as np
        __golden__ = {"kernel": {"add": "weighted", "mine": "weighted"}}
        __input__ = {"kernel": {"add": "inputs"}}
        def weighted(x, y, *, weight=2, **kwargs):
            assert isinstance(x, np.ndarray)
            return [x + weight * y]
        def inputs(x, y, **kwargs):
            return x, np.arange(3)
        """,
    )
    path = ttk(tmp_path, ADD, ADD.replace(",add,", ",mine,").replace("{}", "{'weight': 3}"))
    mapped, own = recorded(path, golden_scripts=(str(script),))
    torch.testing.assert_close(expected_of(mapped)[0], inputs_of(mapped)[0].double() + torch.tensor([0, 2, 4]))
    assert replay_case(mapped).status == "failed"  # The script is not what torch.add computes.
    assert own.case.op == "cann.mine"
    assert replay_case(own, kernel=lambda x, y, weight: x + weight * y).status == "passed"
    assert replay_case(own, kernel=lambda x, y, weight: x + y).status == "failed"


def test_a_script_may_hold_a_spec_class(tmp_path):
    text = '__spec__ = {"add": "Spec"}\nclass Spec:\n    def golden(x, y, **kwargs):\n        return [x - y]'
    recording = only(ttk(tmp_path, ADD), golden_scripts=(str(write(tmp_path / "spec_golden.py", text)),))
    torch.testing.assert_close(expected_of(recording)[0], inputs_of(recording)[0].double() - 5)


@pytest.mark.parametrize(
    ("factor", "wrong", "status"),
    [(1.009, 100, "passed"), (2, 4, "passed"), (1.011, 6, "failed"), (math.nan, 6, "failed")],
)
def test_the_declared_standard_applies_a_rows_tolerances(tmp_path, factor, wrong, status):
    row = 'r,abs,"((100,),)",float32,"((100,),)",float32,,"((1, 2),)","((0.01, 0.05),)"'
    recording = only(ttk(tmp_path, row, columns=",precision_tolerances"))

    def kernel(x):
        return torch.cat([x[:wrong] * factor, x[wrong:]])

    assert replay_case(recording, kernel, standards=["declared"]).status == status
    assert replay_case(recording, kernel).status == "failed"


@pytest.mark.parametrize(("accuracy", "status"), [("md5", "failed"), ("single_bm", "passed")])
def test_the_declared_standard_follows_atks_rule_where_it_is_known(tmp_path, accuracy, status):
    recording = only(atk(tmp_path, "Exp", tensor([64]), standard={"acc": accuracy}))

    def one_step_off(x):
        result = x.double().exp().float()
        result[0] = result[0].nextafter(torch.tensor(0.0))
        return result

    assert replay_case(recording, one_step_off, standards=["declared"]).status == status
    assert replay_case(recording, torch.expm1, standards=["declared"]).status == "failed"
