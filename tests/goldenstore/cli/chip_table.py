"""The manual's table of chips and CANN releases. `python -m tests.goldenstore.cli.chip_table` rewrites it."""

import re
from collections import defaultdict

from goldenstore.cli.ops import catalogue
from tests.support import ROOT

PAGE = ROOT / "docs/reference/operators.md"
COLUMNS = {
    "Ascend910B": "A2",
    "Ascend910_93": "A3",
    "Ascend950": "950",
    "Ascend310P": "310P",
    "Ascend910A": "910A",
    "Ascend310B": "310B",
}


def cell(chip):
    if chip is None:
        return "-"
    return chip["oldest_cann"] + ("" if chip["cann_for_all"] == chip["oldest_cann"] else f" ({chip['cann_for_all']})")


def table(operators):
    """One row for the operators that have the same cells. `operators` are as in `golden ops --json`."""
    rows = defaultdict(list)
    for one in operators:
        if one["chips"]:
            name = one["op"].removeprefix("torch_npu.").removesuffix("Operation")
            rows[tuple(cell(one["chips"].get(chip)) for chip in COLUMNS)].append(f"`{name}`")
    lines = [["Operators", *COLUMNS.values()], ["---"] * (1 + len(COLUMNS))]
    lines += [[", ".join(rows[cells]), *cells] for cells in sorted(rows, key=lambda cells: (cells.count("-"), cells))]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    import msgspec

    fresh = table(msgspec.to_builtins(catalogue(())))
    PAGE.write_text(re.sub(r"\| Operators \| A2 .*\n(\|.*\n)*", fresh, PAGE.read_text("utf-8")), "utf-8")
