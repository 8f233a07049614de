"""`golden ls` lists a bundle's cases without reading their tensors."""

from pathlib import Path

import click
import msgspec

from goldenstore.bundle.listing import selected
from goldenstore.cli import options
from goldenstore.cli.outcome import STDOUT, prepare_outputs, save_json
from goldenstore.files.sizes import format_size
from goldenstore.remote.opening import open_anywhere
from goldenstore.reports.text import counted, printable

FIELDS = ("id", "op", "bytes", "ranks", "tags", "digest")


@click.command("ls")
@click.argument("path", metavar="BUNDLE")
@options.patterns
@click.option("-l", "--long", is_flag=True, help="Also show each case's operator, size and tags, and the manifest.")
@options.json_file
def command(path: str, patterns: tuple[str, ...], long: bool, json_file: Path | None) -> None:
    """List the ids of a bundle's cases."""
    prepare_outputs([json_file], [path])
    with open_anywhere(path) as bundle:
        if json_file:
            cases = [{name: getattr(entry, name) for name in FIELDS} for _, entry in selected(bundle, patterns)]
            manifest = {"format_version": bundle.format_version, **msgspec.structs.asdict(bundle.manifest)}
            save_json({"cases": cases, "manifest": manifest}, json_file)
            if json_file == STDOUT:
                return
        width = max((len(entry.id) for _, entry in selected(bundle, patterns)), default=0) if long else 0
        for _, entry in selected(bundle, patterns):
            details = f"  {format_size(entry.bytes):>10}  {entry.op}  {' '.join(entry.tags)}" if long else ""
            print(printable(f"{entry.id:{width}}{details}".rstrip() if long else entry.id))
        if long:
            sources = printable(" ".join(bundle.manifest.sources))
            print(f"\n{counted(len(bundle), 'case')} in {format_size(bundle.size)}, from {sources}")
            facts = {**bundle.manifest.environment, "seed": bundle.manifest.seed, "format": bundle.format_version}
            print(printable(", ".join(f"{name} {value}" for name, value in facts.items())))
