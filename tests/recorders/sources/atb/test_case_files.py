"""Reading, checking and repairing case files."""

import csv
import io
import json
import random

import pytest
import torch

from goldenstore.errors import SourceError
from goldenstore.execution.placement import place
from goldenstore.model.result import Result
from goldenstore.recorders.references.atb.checking import check_row
from goldenstore.recorders.references.atb.rules.row import Declared
from goldenstore.recorders.sources.atb.casefile import COLUMNS, read_rows, write_rows
from tests.support import golden, record_source, replay_case

HEADER = "|".join(COLUMNS)


def line(op, params, inputs, outputs=None, **cells):
    """A row from tensors such as `float16 2,3` or `int8 4 fractal_nz`."""
    row = {"CaseNum": "1", "CaseName": op.lower(), "OpName": f"{op}Operation", "OpParam": json.dumps(params)}
    for side, tensors in (("In", inputs), ("Out", outputs)):
        parts = [[*tensor.split(), "nd"] for tensor in tensors or ()]
        row[f"{side}Num"] = "reserved" if tensors is None else str(len(parts))
        for index, column in enumerate(["DType", "Shape", "Format"]):
            row[side + column] = ";".join(part[index] for part in parts)
    row |= {"ExpectedError": "NO_ERROR", **cells}
    return "|".join(row.get(column, "") for column in COLUMNS)


def case_file(folder, *lines, name="cases.csv"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("\n".join([HEADER, *lines]) + "\n", encoding="utf-8")
    return folder / name


def checked(*words):
    outcome = golden("check", *words, "--json", "-")
    return outcome.exit_code, json.loads(outcome.stdout)["cases"]


CONCAT = line(
    "Concat", {"concatDim": 1, "note": "a,b;c"}, ["bf16 2,3", "bf16 2,5"], ["bf16 2,8"], DataGenRange="-1,1;0,9"
)
GATHER = line("Gather", {}, ["float 5,3", "int8 4"], ["float 4,3"])


def spreadsheet(text, delimiter, split_at="|", **options):
    rows = list(csv.reader(text.splitlines(), delimiter=split_at))
    saved = io.StringIO()
    width = max(map(len, rows))
    csv.writer(saved, delimiter=delimiter, **options).writerows(row + [""] * (width - len(row)) for row in rows)
    return saved.getvalue()


RESAVED = {
    "as written": lambda text: text,
    "commas, BOM and CRLF": lambda text: "\ufeff" + spreadsheet(text, ","),
    "semicolons": lambda text: spreadsheet(text, ";"),
    "tabs": lambda text: spreadsheet(text, "\t"),
    "all quoted": lambda text: spreadsheet(text, ",", quoting=csv.QUOTE_ALL),
    "never split at the bars": lambda text: spreadsheet(text, ";", split_at=";"),
    "line break in a cell": lambda text: spreadsheet(text, ",").replace(' ""note', '\n""note'),
    "padded": lambda text: text.replace("|", "  | "),
    "title and empty rows": lambda text: "Concat cases\n\n" + text.replace("\n", "\n||||\n\n"),
    "lower-case header": lambda text: text.replace(HEADER, HEADER.lower()),
    "other names": lambda text: text.replace("bf16;bf16", "BF16;torch.bfloat16").replace("ConcatOperation", "concat"),
    "columns reversed": lambda text: "\n".join("|".join(row.split("|")[::-1]) for row in text.splitlines()),
}


@pytest.mark.parametrize("variant", RESAVED)
def test_a_file_saved_again_reads_the_same(tmp_path, variant):
    path = tmp_path / "cases.csv"
    path.write_bytes(RESAVED[variant](f"{HEADER}\n{CONCAT}\n").encode())
    (row,) = read_rows(path)
    assert (row.op, row.params, row.expected) == ("ConcatOperation", {"concatDim": 1, "note": "a,b;c"}, "NO_ERROR")
    assert row.inputs == (Declared("bfloat16", (2, 3), bounds=(-1, 1)), Declared("bfloat16", (2, 5), bounds=(0, 9)))
    assert row.outputs == (Declared("bfloat16", (2, 8)),)


def test_a_header_joined_to_a_row_starts_a_new_column_order(tmp_path):
    swapped = [*COLUMNS[:-2], COLUMNS[-1], COLUMNS[-2]]
    second = CONCAT.replace("||NO_ERROR", "|I:ERROR_INVALID_PARAM|Ascend950")
    rows = read_rows(case_file(tmp_path, CONCAT + "|".join(swapped), second))
    assert [(row.expected, row.socs) for row in rows] == [("NO_ERROR", ()), ("I:ERROR_INVALID_PARAM", ("Ascend950",))]


@pytest.mark.parametrize(
    ("damaged", "cause"),
    [
        (CONCAT.replace("}", ""), "OpParam is not JSON"),
        (CONCAT.replace("{", '"{'), "OpParam is not JSON"),
        (CONCAT.replace("2,5", "2,x"), "InShape holds 'x'"),
        (CONCAT.replace("bf16;bf16", "bf16"), "InDType has 1 entries"),
        (CONCAT.replace("0,9", "9"), "DataGenRange holds '9'"),
        (CONCAT + "|surplus", "22 cells"),
        ("garbage", "OpName is empty"),
    ],
)
def test_a_damaged_row_costs_that_row_alone(tmp_path, damaged, cause):
    path = case_file(tmp_path, CONCAT, "", damaged, CONCAT)
    status, cases = checked(path, "--repair", "-o", tmp_path / "again.csv")
    assert (status, [case["status"] for case in cases]) == (1, ["ok", "invalid", "ok"])
    assert cases[1]["reason"].startswith(f"{path.name}:4: ") and cause in cases[1]["reason"]
    assert [case["status"] for case in checked(tmp_path / "again.csv")[1]] == ["ok", "invalid", "ok"]
    first, lost, last = record_source(path)
    assert first.case.id == "cases/1-concat" and last.case.id == "cases/3-concat"
    assert lost.status == "error" and f"{path}:4" in lost.reason


def test_other_tables_are_refused_alone_and_passed_over_in_a_folder(tmp_path):
    (tmp_path / "times.csv").write_text("CaseNum|CaseName|BaseLine(us)\n1|a|2\n")
    case_file(tmp_path, CONCAT, name="a/cases.csv")
    case_file(tmp_path, CONCAT, name="b/cases.csv")
    with pytest.raises(SourceError, match=r"times\.csv: no header with an OpName"):
        read_rows(tmp_path / "times.csv")
    ids = ["a/cases/1-concat", "b/cases/1-concat"]
    assert [case["id"] for case in checked(tmp_path)[1]] == [one.case.id for one in record_source(tmp_path)] == ids


EXCHANGE = line("AllToAll", {"rank": 0, "rankSize": 2, "backend": "lccl"}, ["float16 4,4"])


@pytest.mark.parametrize(
    ("row", "soc", "status", "reason"),
    [
        (CONCAT, "910B", "ok", ""),
        (CONCAT.replace("NO_ERROR", "I:ERROR_INVALID_PARAM"), "910B", "ok", ""),
        (CONCAT, "310P", "invalid", "float16 on Ascend310P, not bfloat16"),
        (CONCAT.replace("2,5", "3,5"), "910B", "invalid", "input 1 (y) must have shape [2, any], not [3, 5]"),
        (CONCAT.replace("2,8", "2,9"), "910B", "invalid", "output 0 (z) must have shape [2, 8]"),
        (CONCAT.replace("nd;nd", "nd;nhwc"), "910B", "invalid", "format nd, not nhwc"),
        (CONCAT.replace(": 1", ": 2"), "910B", "invalid", "concatDim must be -2 to 1, not 2"),
        (CONCAT.replace(": 1", ': "1"'), "910B", "invalid", "concatDim must be"),
        (line("Concat", {}, ["float16 2"]), "910B", "invalid", "input 1 (y) is missing"),
        (line("Concat", {}, ["float16 2"] * 3), "910B", "invalid", "InNum must be 2, not 3"),
        (line("Concat", {"rsv": [0, 1]}, ["float16 2"] * 2), "910B", "invalid", "rsv"),
        (line("Concat", {}, ["float16 1073741824", "float16 1073741823"]), "910B", "ok", ""),
        (line("Concat", {}, ["float16 1073741824"] * 2), "910B", "invalid", "4 GiB"),
        (line("Nonzero", {}, ["int64 4"]), "310P", "invalid", "does not run on Ascend310P"),
        (EXCHANGE, "910B", "invalid", "transpose must be true"),
        (EXCHANGE, "Ascend910C", "ok", ""),
        (GATHER, "910B", "repaired", "input 1 (indices) dtype int8 -> int64"),
        (line("Gating", {}, ["int32 4"]), "910B", "unsupported", "GatingOperation"),
    ],
)
def test_check_names_the_rule(tmp_path, row, soc, status, reason):
    exit_status, (case,) = checked(case_file(tmp_path, row), "--soc", soc)
    assert (case["status"], exit_status) == (status, int(status == "invalid"))
    assert reason in case["reason"]


def test_a_row_is_taken_for_the_first_soc_that_it_names(tmp_path):
    rows = [
        line("Nonzero", {}, ["int64 4"], SocVersion=socs) for socs in ("Ascend310P,Ascend910B", "Ascend910B,Ascend310P")
    ]
    assert [case["status"] for case in checked(case_file(tmp_path, *rows))[1]] == ["invalid", "ok"]


def test_repaired_rows_are_written_and_then_check_ok(tmp_path):
    path, repaired = case_file(tmp_path, GATHER, CONCAT), tmp_path / "new/repaired.csv"
    assert golden("check", path, "--repair", "-o", repaired).exit_code == 0
    assert repaired.read_text().splitlines()[2] == CONCAT.replace(" ", "")
    assert read_rows(repaired)[0].inputs[1].dtype == "int64"
    assert [case["status"] for case in checked(repaired)[1]] == ["ok", "ok"]
    assert golden("check", path, "--repair", "-o", path).exit_code == 2
    assert golden("check", path, "--repair").exit_code == 2


def test_check_tries_other_cases_on_their_reference(tmp_path):
    suite = tmp_path / "suite.yaml"
    suite.write_text(
        "cases:\n- {name: a, op: torch.mm, matrix: {k: [3, 4]},"
        " args: [{shape: [2, 3], dtype: half, fill: 1}, {shape: [$k, 2], dtype: half, fill: 1}]}\n"
    )
    assert [case["status"] for case in checked(suite)[1]] == ["ok", "invalid"]


def test_tensor_files_are_read_beside_the_case_file(tmp_path):
    values = torch.arange(6, dtype=torch.int32)
    row = line("Transpose", {"perm": [1, 0]}, ["float16 9,9"], InTensorFile="data/x.bin")
    path = case_file(tmp_path, row, row.replace("data/x", "/gone/x"), row.replace("x.bin", "short.bin"))
    (tmp_path / "data").mkdir()
    content = b"$Version=1.0\ndtype=3\nformat=2\ndims=2,3\n$End=1\n" + values.numpy().tobytes()
    (tmp_path / "data/x.bin").write_bytes(content)
    (tmp_path / "data/short.bin").write_bytes(content[:-1])
    read, generated, short = record_source(path)
    assert place(read.case.programs[0], read.blobs).views[0].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert generated.case.notes == {"input.0": "generated, because x.bin is absent"}
    assert short.status == "error" and "too short" in short.reason
    golden("check", path, "--repair", "-o", tmp_path / "new/cases.csv")
    assert read_rows(tmp_path / "new/cases.csv")[0].inputs[0].file == "../data/x.bin"


def test_the_path_of_a_tensor_file_keeps_its_spaces(tmp_path):
    row = line("Transpose", {"perm": [0]}, ["int8 9"], InTensorFile=" 输入 1.bin ")
    path = case_file(tmp_path, row, name="my cases/cases.csv")
    path.with_name("输入 1.bin").write_bytes(b"dtype=2\nformat=2\ndims=2\n$End=1\n\x07\x09")
    golden("check", path, "--repair", "-o", tmp_path / "copy.csv")
    for source in (path, tmp_path / "copy.csv"):
        (read,) = record_source(source)
        assert place(read.case.programs[0], read.blobs).views[0].tolist() == [7, 9]


def test_an_error_row_must_raise_its_stage_and_status(tmp_path):
    row = CONCAT.replace("2,5", "3,5").replace("NO_ERROR", "I:ERROR_INVALID_TENSOR_DIM")
    foreseen, unforeseen = record_source(case_file(tmp_path, row, row.replace("_DIM", "_DIM_NUM")))

    def refusing(text):
        def kernel(*inputs, **keywords):
            raise RuntimeError(text)

        return kernel

    assert replay_case(foreseen).status == "passed"
    assert replay_case(foreseen, lambda *inputs, **keywords: None).status == "failed"
    for wrong in ("S:ERROR_INVALID_TENSOR_DIM: late", "I:ERROR_INVALID_TENSOR_DIM_NUM: other"):
        assert replay_case(foreseen, refusing(wrong)).status in ("failed", "error")
    assert unforeseen.case.requires.devices == ("npu",)


def test_a_row_that_stops_early_asks_only_to_be_accepted(tmp_path):
    (recording,) = record_source(case_file(tmp_path, CONCAT.replace("NO_ERROR", "S:NO_ERROR")))
    assert replay_case(recording).status == "passed"
    assert replay_case(recording, lambda *inputs, **keywords: 1 / 0).status == "error"


def test_an_operation_without_outputs_is_judged_on_what_it_changes(tmp_path):
    window = {"starts": [0, 1], "ends": [2, 3], "strides": [1, 1]}
    (recording,) = record_source(case_file(tmp_path, line("SetValue", window, ["float16 2,4", "float16 2,2"], [])))

    def writing_at(column):
        def kernel(dst, src, **keywords):
            dst[:, column : column + 2] = src

        return kernel

    assert [replay_case(recording, writing_at(column)).status for column in (1, 2)] == ["passed", "failed"]
    assert replay_case(recording, lambda *inputs, **keywords: None).status == "failed"


def test_each_rank_of_a_collective_has_its_own_data(tmp_path):
    (recording,) = record_source(case_file(tmp_path, line("AllReduce", {"rank": 0, "rankSize": 3}, ["float16 8"])))
    programs = recording.case.programs
    assert [program.steps[0].kwargs["rank"] for program in programs] == [0, 1, 2]
    assert len({recording.blobs[program.buffers[0].data].tobytes() for program in programs}) == 3


def test_a_case_requires_the_socs_on_which_it_means_the_same(tmp_path):
    multiply = line("Elewise", {"elewiseType": 9}, ["float16 4", "float16 4"])
    norm = line("RmsNorm", {"layerType": 1}, ["float16 2,16", "float16 16"])
    path = case_file(tmp_path, multiply, CONCAT, norm)
    product, bfloat, held_to_float32 = (one.case.requires for one in record_source(path))
    assert set(bfloat.soc) == {"Ascend910B", "Ascend910_93", "Ascend950"}
    # The product saturates on a 310P, and came to the 950 only with CANN 9.1.
    assert set(product.soc) == set(held_to_float32.soc) == {"Ascend910B", "Ascend910_93"}
    assert [one.case.requires.versions for one in record_source(path, soc="Ascend950")] == [{"cann": "9.1"}, {}, {}]


def test_sizes_are_known_before_any_data_is_drawn(tmp_path):
    (skipped,) = record_source(case_file(tmp_path, line("Repeat", {"multiples": [10**6, 10**6]}, ["float16 1,1"])))
    assert skipped.status == "skipped" and "--max-case-bytes" in skipped.reason


@pytest.fixture(scope="module")
def real_rows(shared):
    return [row for path in sorted((shared / "atb/csv").rglob("*.csv")) for row in read_rows(path)]


def test_the_real_rows_are_read_and_told_apart(real_rows):
    assert len(real_rows) == 29632
    verdicts = [(row.expected, check_row(row).status) for row in real_rows[::7]]
    good = [status for expected, status in verdicts if expected == "NO_ERROR" and status != "unsupported"]
    bad = [status for expected, status in verdicts if ":ERROR" in expected and status != "unsupported"]
    assert good.count("ok") > 0.88 * len(good)
    assert good.count("invalid") < 0.01 * len(good)
    assert bad.count("ok") < 0.1 * len(bad)


def test_a_sample_of_the_real_rows_records_and_passes_the_self_check(real_rows, tmp_path):
    rows = [row for row in real_rows if not row.damage and row.input_bytes < 2**18 and "rankSize" not in row.params]
    write_rows(tmp_path / "sample.csv", random.Random(0).sample(rows, 200))
    outcomes = record_source(tmp_path / "sample.csv", max_case_bytes=2**20)
    results = [one if isinstance(one, Result) else replay_case(one) for one in outcomes]
    assert [(result.id, result.reason) for result in results if result.status not in ("passed", "skipped")] == []
    assert sum(result.status == "passed" for result in results) > 160


def test_no_more_sequences_run_than_there_are_queries(tmp_path):
    params = {"headNum": 2, "kvHeadNum": 1, "qkScale": 1, "compressType": 1, "batchRunStatusEnable": True}
    inputs = ["float16 1,2,32", *["float16 8,16,1,32"] * 2, "int32 3,2", "int32 3", "int32 3"]
    (recording,) = record_source(case_file(tmp_path, line("PagedAttention", params, inputs)))
    assert place(recording.case.programs[0], recording.blobs).views[5].sum() == 1
