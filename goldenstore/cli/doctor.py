"""`golden doctor` examines this host's NPU software and cards, and says whether it can replay."""

from pathlib import Path

import click

from goldenstore.cli import Refusal, options
from goldenstore.cli.outcome import STDOUT, prepare_outputs, save_json
from goldenstore.errors import UsageError
from goldenstore.replay.devices import parse_devices
from goldenstore.replay.doctor import HostCheck, examine
from goldenstore.reports.text import printable

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


def print_check(check: HostCheck, err: bool) -> None:
    status = click.style(f"{check.status:8}", fg=_COLOURS[check.status])
    click.echo(f"{status} {check.part:10} {printable(check.detail)}", err=err)


@click.command("doctor")
@click.option(
    "--device", default="npu:all", show_default=True, metavar="DEVICE", help="The cards to try, such as npu:0,npu:1."
)
@options.imports
@options.json_file
def command(device: str, imports: tuple[str, ...], json_file: Path | None) -> None:
    """Say whether this host can replay, and what to do if not."""
    specs = parse_devices(device)
    if specs[0].kind != "npu":
        raise UsageError(f"--device {device}: doctor examines NPUs only")
    prepare_outputs([json_file], imports)
    checks = []
    for check in examine([] if any(spec.place == "all" for spec in specs) else specs, imports):
        checks.append(check)
        print_check(check, err=json_file == STDOUT)
    if json_file:
        save_json({"checks": checks}, json_file)

    working = [check.part for check in checks if check.part.startswith("npu") and check.status != "problem"]
    if all(check.status != "problem" for check in checks):
        click.echo("This host can replay.", err=json_file == STDOUT)
    elif working:
        raise Refusal(f"some cards do not work. Replay on the others with --device {','.join(working)}")
    else:
        raise Refusal("this host cannot replay on an NPU. It can record, and check bundles with --device cpu.")
