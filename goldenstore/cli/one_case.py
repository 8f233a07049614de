"""What `shrink` and `repro` share: they take one case, and replay it as `replay` would."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from goldenstore.bundle.listing import selected
from goldenstore.case import Recording
from goldenstore.cli import options
from goldenstore.errors import UsageError
from goldenstore.recorders.references import all_references
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.tickets import require_called
from goldenstore.reports.text import printable
from goldenstore.sharing.opening import open_anywhere

_LISTED = 5

_OPTIONS = (
    click.argument("path", metavar="BUNDLE"),
    click.option("-k", "patterns", multiple=True, metavar="ID", help="The case, unless the bundle has only one."),
    options.device,
    click.option("--device-defaults", is_flag=True, help="Leave the precision settings as the host has them."),
    options.kernels,
    options.imports,
    options.compiled,
    options.compile_backend,
    options.standards,
    options.rtol,
    options.atol,
    options.widen,
    click.option("--repeat", type=click.IntRange(min=1), default=1, help="Runs of each case, for a flaky kernel."),
    click.option(
        "--timeout",
        type=options.Amount(zero=False),
        default=ReplayOptions.timeout,
        show_default=True,
        help="Seconds after which a run counts as crashed.",
    ),
)


def case_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes `path`, and the rest as `asked`."""

    @functools.wraps(command)
    def with_options(
        standards: tuple[str, ...], rtol: float | None, atol: float | None, widen: Path | None, **given: Any
    ) -> None:
        names = ("patterns", "device", "device_defaults", "kernels", "imports", "repeat", "timeout")
        chosen = {name: given.pop(name) for name in names}
        chosen["compile"] = options.backend(chosen["device"], given.pop("compiled"), given.pop("compile_backend"))
        judging = options.judging(standards, rtol, atol, widen)
        command(asked=ReplayOptions(judging=judging, references=all_references, **chosen), **given)

    decorated: Callable[..., None] = with_options
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def read_case(path: str, asked: ReplayOptions) -> Recording:
    with open_anywhere(path) as bundle:
        found = list(selected(bundle, asked.patterns))
        if len(found) != 1:
            ids = "".join(f"\n  {printable(entry.id)}" for _, entry in found[:_LISTED])
            raise UsageError(f"{len(found):,} cases of {path} are selected; give -k the whole id of one:{ids}")
        ((number, _),) = found
        require_called(asked.kernels, {op for x in bundle.entries() for op in (x.op, *x.other_ops)}, path)
        case, blobs = bundle.read(number)
        return Recording(case, list(blobs))
