"""Generated cases, and the built-in suite that was made from them."""

from pathlib import Path

import pytest

from goldenstore.model.result import Result
from goldenstore.model.soc import FAMILIES
from goldenstore.recorders.references.atb.checking import check_row, means_the_same
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.sources.atb.casefile import read_rows
from goldenstore.recorders.sources.atb.generating import SMALL_BYTES, generate
from tests.support import golden, record_source, replay_case, write


def generated(folder, *words):
    outcome = golden("generate", *words, "-o", folder / "cases.csv")
    assert outcome.exit_code == 0, outcome.output
    return read_rows(folder / "cases.csv")


@pytest.mark.parametrize("soc", FAMILIES)
def test_generated_rows_read_back_valid(tmp_path, soc):
    rows = generated(tmp_path, "all", "--soc", soc, "-n", 4)
    assert {check_row(row).status for row in rows} == {"ok"}
    assert {row.soc() for row in rows} == {soc}
    assert sum(row.input_bytes > SMALL_BYTES for row in rows) <= 4


def test_invalid_rows_break_exactly_one_rule(tmp_path):
    rows = generated(tmp_path, "all", "--invalid", "-n", 4)
    assert {row.op for row in rows} == set(all_operations())
    for row in rows:
        verdict = check_row(row)
        assert (verdict.status, len(verdict.breaches), verdict.error) == ("invalid", 1, row.expected)
    assert len({row.expected for row in rows}) >= 5


def test_the_seed_alone_decides_the_rows():
    first, again, other = (generate(["linear"], None, 5, seed) for seed in (1, 1, 2))
    assert first == again != other
    beside = [row for row in generate(["Concat", "LinearOperation"], None, 5, 1) if row.op == "LinearOperation"]
    assert [row.inputs for row in beside] == [row.inputs for row in first]


def test_rows_spread_over_parameters_dtypes_and_ranks():
    rows = generate(["Activation"], None, 100, 0)
    assert {row.params["activationType"] for row in rows} == set(range(1, 10))
    assert {row.inputs[0].dtype for row in rows} == {"float16", "bfloat16", "float32"}
    assert {row.inputs[0].rank for row in rows} >= {1, 2, 3, 4, 5}
    assert {row.inputs[0].shape[-1] % 16 for row in rows} >= {0, 1, 15}


GENERATOR_FILE = """
    op_name: SplitOperation
    op_param:
      - {key: splitDim, values: [-1, 7]}
      - {key: splitNum, values: [3]}
    in_num: [1]
    in_dtype: [bf16, int8]
    in_shape: {dim_numbers: [3], dim_number_weights: [1], dim_values: [[5, 9]], dim_value_weights: [1]}
    data_gen_range: ["0,100"]
    ---
    op_name: NonzeroOperation
    in_num: [1]
"""


def test_a_generator_file_steers_the_draws(tmp_path):
    file = write(tmp_path / "generator.yaml", GENERATOR_FILE)
    assert [row.op for row in generated(tmp_path, file, "-n", 1)] == ["SplitOperation", "NonzeroOperation"]
    for row in generated(tmp_path, file, "Split", "-n", 10):
        (x,) = row.inputs
        assert (row.params["splitDim"], row.params["splitNum"], check_row(row).status) == (-1, 3, "ok")
        assert (x.dtype, x.rank, x.bounds) == ("bfloat16", 3, (0, 100)) and set(x.shape) <= {5, 6, 7, 8, 9}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["Linnear"], "the nearest is LinearOperation"),
        (["LinearSparse", "--soc", "910B"], "does not run on Ascend910B"),
        ([GENERATOR_FILE.replace("[-1, 7]", "[9]")], "most often, splitDim must be"),
        ([GENERATOR_FILE.replace("in_dtype", "in_dtyp")], "line 7: unknown key 'in_dtyp'"),
        ([GENERATOR_FILE.replace("0,100", "100")], "data_gen_range holds '100'"),
    ],
)
def test_what_cannot_be_generated_is_explained(tmp_path, words, message):
    words = [write(tmp_path / "generator.yaml", word) if "\n" in word else word for word in words]
    outcome = golden("generate", *words, "-o", tmp_path / "cases.csv")
    assert outcome.exit_code == 2 and message in outcome.output
    assert not (tmp_path / "cases.csv").exists()


def test_the_built_in_suite_covers_every_operation_and_passes_the_self_check():
    recordings = record_source("builtin:atb")
    assert [one for one in recordings if isinstance(one, Result)] == []
    assert {one.case.op for one in recordings} == {f"atb.{op}" for op in all_operations()}
    results = [replay_case(one) for one in recordings if len(one.case.programs) == 1]
    assert [(result.id, result.reason) for result in results if result.status != "passed"] == []


def test_each_built_in_row_gives_a_case_for_every_soc_that_it_names():
    rows = read_rows(Path(__file__).parents[4] / "datasets" / "atb" / "atb.csv")
    lost = [(row.name, soc) for row in rows for soc in row.socs if not means_the_same(check_row(row), soc)]
    assert rows and lost == [] and {check_row(row).status for row in rows} == {"ok"}
