"""`golden selftest` checks a host, probes its arithmetic, replays a small cut of the suites and writes one file."""

import time
from pathlib import Path

import click

from goldenstore.cli import INTERRUPTED_STATUS, Refusal, options
from goldenstore.cli.doctor import print_check
from goldenstore.cli.outcome import STDOUT, prepare_outputs, save_json
from goldenstore.errors import DeviceError, GoldenError, UsageError
from goldenstore.model.result import why_no_verdict
from goldenstore.recorders.drafting.draft import Plan
from goldenstore.recorders.references import all_references
from goldenstore.replay.devices import DeviceSpec, parse_devices
from goldenstore.replay.doctor import examine
from goldenstore.replay.options import ReplayOptions
from goldenstore.reports.live import live_progress
from goldenstore.reports.terminal import print_report
from goldenstore.reports.text import printable
from goldenstore.selftest.cut import cut_plans, list_suites
from goldenstore.selftest.findings import Findings
from goldenstore.selftest.prober import probe_device
from goldenstore.selftest.replaying import record_and_replay
from goldenstore.verdict.judging import Judging

_TIMEOUT_SECONDS = 180.0
"""Ample for a small case, even for the one that starts CANN's operator compiler."""


@click.command("selftest")
@click.option("--device", default="npu:0", show_default=True, metavar="DEVICE", help="One device: npu:N, cuda or cpu.")
@options.patterns
@click.option("--soc", type=options.Soc(), help="The chip whose arithmetic a device that is no NPU is held to.")
@options.imports
@options.jobs
@options.output_option(
    "--json",
    "json_file",
    type=options.Output(".json"),
    default="golden-selftest.json",
    show_default=True,
    help="The file to send back.",
)
def command(
    device: str, patterns: tuple[str, ...], soc: str | None, imports: tuple[str, ...], jobs: int, json_file: Path
) -> None:
    """Try this host in a few minutes, and write one file to send back."""
    judging = Judging(soc=soc)
    spec, *others = parse_devices(device, soc=judging.soc)
    if others or spec.place == "all" or spec.kind == "paddle":
        raise UsageError(f"--device {device}: selftest tries one device that torch drives, such as npu:0, cuda or cpu")
    prepare_outputs([json_file], imports)
    asked = ReplayOptions(
        device=str(spec), imports=tuple(imports), timeout=_TIMEOUT_SECONDS, judging=judging, references=all_references
    )
    started, suites = time.perf_counter(), list_suites(patterns)
    findings, to_stderr = Findings(), json_file == STDOUT
    try:
        _try_the_host(findings, spec, asked, suites, jobs, to_stderr)
    except UsageError:
        raise
    except (GoldenError, KeyboardInterrupt) as error:
        findings.report.complete, findings.report.stopped_by = False, str(error) or "interrupted"
    findings.report.seconds = round(time.perf_counter() - started, 3)
    if findings.report.cases:
        print_report(findings.report, stderr=to_stderr)
    _print_probes(findings, to_stderr)
    save_json(findings.to_send(), json_file)
    if not to_stderr:
        click.echo(f"Wrote {json_file} to send back. It names no host, user or folder.")
    _exit(findings)


def _try_the_host(
    findings: Findings, spec: DeviceSpec, asked: ReplayOptions, suites: dict[str, list[Plan]], jobs: int, err: bool
) -> None:
    """Goes through the three stages. A card that `doctor` faults is still tried, since most kernels may work."""
    if spec.kind == "npu":
        for check in examine([spec], asked.imports):
            findings.checks.append(check)
            print_check(check, err)
        if findings.checks[-1].part != str(spec):
            raise DeviceError("this host cannot use an NPU. --device cpu tries golden without one.")
    environment = findings.report.environment
    findings.probes.extend(probe_device(spec, asked, environment))
    findings.report = record_and_replay(cut_plans(suites, spec.kind, environment), asked, jobs, live_progress)
    findings.report.environment = environment


def _print_probes(findings: Findings, err: bool) -> None:
    """Prints each probe that does not hold, and then the conclusion about the arithmetic."""
    for probe in findings.probes_with("skipped") + findings.probes_with("error"):
        click.echo(printable(f"Not probed: {probe.name} ({probe.status}): {probe.measured}"), err=err)
    contradicted = findings.probes_with("contradicted")
    for probe in contradicted:
        line = f"CONTRADICTED {probe.name}: golden assumes '{probe.assumed}', and measured '{probe.measured}'"
        click.secho(printable(line), fg="red", err=err)
    if tried := len(contradicted) + len(findings.probes_with("holds")):
        conclusion = f"contradicts {len(contradicted) or 'none'} of the {tried} assumptions about its arithmetic"
        click.secho(f"This device {conclusion} that were probed.", bold=True, err=err)


def _exit(findings: Findings) -> None:
    """Exits with 130 if interrupted, 2 if the host is unfit or there is no verdict, and 1 if anything is wrong."""
    report = findings.report
    if report.stopped_by == "interrupted":
        raise click.exceptions.Exit(INTERRUPTED_STATUS)
    if reason := why_no_verdict(report):
        raise Refusal(reason)
    if problem := next((check for check in findings.checks if check.status == "problem"), None):
        raise Refusal(f"{problem.part}: {problem.detail}")
    if report.bad() or findings.probes_with("contradicted") or findings.probes_with("error"):
        raise click.exceptions.Exit(1)
