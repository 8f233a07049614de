"""Options that several commands share."""

from pathlib import Path
from typing import Any

import click

from goldenstore.sizes import parse_size
from goldenstore.soc import FAMILIES, soc_family

OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


class Size(click.ParamType):
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return parse_size(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Soc(click.ParamType):
    name = "soc"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return soc_family(value) or self.fail(f"'{value}' is none of {', '.join(FAMILIES)}", param, ctx)


def _kernel_table(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    table: dict[str, str] = {}
    for text in given:
        op, _, target = (part.strip() for part in text.partition("="))
        if not op or ":" not in target:
            raise click.BadParameter(f"'{text}' should have the form OP=FILE.py:FUNC")
        if table.setdefault(op, target) != target:
            raise click.BadParameter(f"{op} is given two kernels")
    return table


patterns = click.option(
    "-k",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="Only cases whose id contains this; * is a wildcard. Repeats.",
)
json_file = click.option("--json", "json_file", type=OUTPUT_FILE, help="Also write the results as JSON; - for stdout.")
seed = click.option("--seed", type=int, default=0, show_default=True, help="Seed of the drawn data.")
soc = click.option("--soc", type=Soc(), help="The SoC family that ATB rows are taken for.")
imports = click.option(
    "--import", "imports", multiple=True, metavar="MODULE", help="Import a module that registers operators. Repeats."
)
device = click.option(
    "--device", default="npu:0", show_default=True, help="npu:N, npu:0,npu:1, npu:all, cuda, or cpu for a self-check."
)
kernels = click.option(
    "--kernel",
    "kernels",
    multiple=True,
    metavar="OP=FILE.py:FUNC",
    callback=_kernel_table,
    help="Run your function in the place of an operator. Repeats.",
)
standards = click.option(
    "--standard",
    "standards",
    multiple=True,
    metavar="NAME",
    help="The pass rule [default: calibrated]. The first decides.",
)
rtol = click.option("--rtol", type=click.FloatRange(min=0), help="Judge by a fixed relative tolerance instead.")
atol = click.option("--atol", type=click.FloatRange(min=0), help="Judge by a fixed absolute tolerance instead.")
