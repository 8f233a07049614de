"""Works out which command wrote an existing ATB case file, and so which command may replace it."""

import csv
from pathlib import Path

from goldenstore.outputs.receipts import command_on_receipt, has_receipt

_HEADER = (
    b"CaseNum|CaseName|OpName|OpParam|InNum|InDType|InFormat|InShape|OutNum|OutDType|OutFormat|OutShape|DataGenType|"
    b"DataGenRange|InTensorFile|OutTensorFile|TestType|TestLevel|FromModel|SocVersion|ExpectedError\n"
)


def case_file_origin(path: Path) -> list[str]:
    """The command that wrote the file at `path`. Empty if that is unknown, or the file has been edited since."""
    if command := command_on_receipt(path):
        return [command]
    return ["generate"] if may_lack_its_receipt(path) and _has_drawn_rows_only(path) else []


def may_lack_its_receipt(path: Path) -> bool:
    """Whether `path` has golden's header but no receipt, as when golden 1.0.0 wrote it or it was copied here."""
    if not path.is_file() or has_receipt(path):
        return False
    with path.open("rb") as file:
        return file.read(len(_HEADER)) == _HEADER


def _has_drawn_rows_only(path: Path) -> bool:
    """`generate` numbers all rows from 1, and names each after its operation and its number among that one's rows."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        number = within = 0
        try:
            for number, row in enumerate(csv.DictReader(file, delimiter="|"), 1):
                within = 1 if row["CaseName"] == f"{row['OpName']}1" else within + 1
                if (row["CaseNum"], row["CaseName"]) != (str(number), f"{row['OpName']}{within}"):
                    return False
        except csv.Error:
            return False
    return number > 0
