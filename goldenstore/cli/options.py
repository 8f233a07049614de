"""Options that several commands share."""

import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from goldenstore.comparison.widening import load_widenings
from goldenstore.errors import UsageError
from goldenstore.replay.options import Judging, kernel_table
from goldenstore.reports.files import FORMATS
from goldenstore.sizes import parse_size
from goldenstore.soc import FAMILIES, soc_family

_INPUT_SUFFIXES = (".h5", ".yaml", ".yml", ".py", ".csv")


class Output(click.Path):
    """A file to write. Where its name was forgotten, as in `--json *.h5`, it must not take an input's place."""

    def __init__(self, suffix: str) -> None:
        super().__init__(dir_okay=False, writable=True, path_type=Path)
        self._suffix = suffix

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        if path.suffix.lower() in set(_INPUT_SUFFIXES) - {self._suffix} and path.is_file():
            self.fail(f"this would overwrite {path}; name the file to write, such as out{self._suffix}", param, ctx)
        if value == "-" and self._suffix != ".json":
            self.fail("only --json writes to standard output; name a file", param, ctx)
        return super().convert(value, param, ctx)


class Amount(click.FloatRange):
    """Zero or more. NaN would slip through a plain range, and through every comparison made with it later."""

    def __init__(self, zero: bool = True) -> None:
        super().__init__(min=0, min_open=not zero)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail(f"'{value}' is not a number", param, ctx) if math.isnan(number) else number


class Size(click.ParamType):  # type: ignore[type-arg]  # Generic only in newer click.
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return parse_size(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Soc(click.ParamType):  # type: ignore[type-arg]  # Generic only in newer click.
    name = "soc"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return soc_family(value) or self.fail(f"'{value}' is none of {', '.join(FAMILIES)}", param, ctx)


def judging(standards: tuple[str, ...], rtol: float | None, atol: float | None, widen: Path | None) -> Judging:
    """From the options `standards`, `rtol`, `atol` and `widen`."""
    asked = Judging(standards, rtol, atol)
    if widen is None:
        return asked
    if "calibrated" not in asked.names:
        raise UsageError("--widen applies to the calibrated standard alone; add --standard calibrated or leave it out")
    return dataclasses.replace(asked, widen_file=str(widen), widenings=load_widenings(widen))


def backend(device: str, compiled: bool, compile_backend: str | None) -> str | None:
    """From the options of those names."""
    return compile_backend or (("torchair" if "npu" in device.lower() else "inductor") if compiled else None)


def report_files(command: Callable[..., None]) -> Callable[..., None]:
    """Adds an option for each format of report, and passes those that are given as `files`."""

    @functools.wraps(command)
    def with_files(**arguments: Any) -> None:
        given = {name: arguments.pop(f"{name}_file") for name in FORMATS}
        command(files={name: path for name, path in given.items() if path}, **arguments)

    decorated: Callable[..., None] = with_files
    for name, (_, description) in reversed(FORMATS.items()):
        decorated = click.option(
            f"--{name}", f"{name}_file", type=Output(".xml" if name == "junit" else f".{name}"), help=description
        )(decorated)
    return decorated


bundle_output = click.option("-o", "--output", required=True, type=Output(".h5"), help="The bundle to write.")
strict = click.option("--strict", is_flag=True, help="Exit 1 for a skip that the case's own `requires` did not cause.")
patterns = click.option(
    "-k",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="Only cases whose id contains this; * is a wildcard. Repeats.",
)
json_file = click.option(
    "--json", "json_file", type=Output(".json"), help="Also write the results as JSON; - for stdout."
)
seed = click.option("--seed", type=int, default=0, show_default=True, help="Seed of the drawn data.")
soc = click.option("--soc", type=Soc(), help="The SoC family that ATB rows are taken for.")
imports = click.option(
    "--import", "imports", multiple=True, metavar="MODULE", help="Import a module that registers operators. Repeats."
)
ray = click.option("--ray", metavar="ADDRESS", help="Run on a Ray cluster: HOST:PORT, auto, or local to start one.")
device = click.option(
    "--device",
    default="npu:0",
    show_default=True,
    help="npu:N, npu:0,npu:1, npu:all, cuda, paddle:PLACE, or cpu for a self-check.",
)
compiled = click.option("--compile", "compiled", is_flag=True, help="Run each step through torch.compile.")
compile_backend = click.option(
    "--compile-backend", metavar="NAME", help="Its backend [default: torchair on an NPU, else inductor]."
)
kernels = click.option(
    "--kernel",
    "kernels",
    multiple=True,
    metavar="OP=FILE.py:FUNC",
    callback=lambda context, option, given: kernel_table(given),
    help="Run your function in the place of an operator. Repeats.",
)
standards = click.option(
    "--standard",
    "standards",
    multiple=True,
    metavar="NAME",
    help="The pass rule [default: calibrated]. The first decides.",
)
rtol = click.option("--rtol", type=Amount(), help="Judge by a fixed relative tolerance instead.")
atol = click.option("--atol", type=Amount(), help="Judge by a fixed absolute tolerance instead.")
widen = click.option(
    "--widen",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A YAML file that widens the budget for some operators and dtypes.",
)
