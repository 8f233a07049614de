"""A case file that cannot be read as it was meant is refused by name, in a folder too."""

import pytest

from tests.support import golden

TEXT = 'CaseName|OpName|OpParam|InNum|InDType|InFormat|InShape\n累加|Cumsum|{"axes":[0]}|1|float16|nd|4\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/good.csv").write_text(TEXT, encoding="utf-8-sig")
    return tmp_path / "cases"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TEXT.encode("gbk"), "bad.csv is not UTF-8 text (byte 0xc0 on line 2); save it as UTF-8"),
        (TEXT.encode("utf-16"), "bad.csv is not UTF-8 text (byte 0xff on line 1); save it as UTF-8"),
        (TEXT.replace("累加", "sum").encode("utf-16-le"), "saved as UTF-8"),
        (TEXT.replace("OpName", "OpNmae").encode(), "bad.csv: no header with an OpName column"),
    ],
    ids=["gbk", "utf-16", "utf-16 without a mark", "mistyped header"],
)
def test_an_unreadable_case_file_is_refused(tmp_path, folder, content, words):
    (folder / "bad.csv").write_bytes(content)
    for source in (folder, folder / "bad.csv"):
        for outcome in (golden("check", source), golden("record", source, "-o", tmp_path / "b.h5")):
            assert outcome.exit_code == 2 and words in outcome.stderr


def test_a_table_of_another_kind_is_passed_over_in_any_encoding(folder):
    (folder / "times.csv").write_text("名字,耗时\na,1\n", encoding="gbk")
    assert golden("check", folder).exit_code == 0
