"""The pytest plugin, which makes each case of a bundle a pytest item.

pytest loads this module in every run, on any project. So until it meets a bundle, it imports nothing of golden but the
declarations of the options, which need only the standard library.
"""

from pathlib import Path
from typing import Any

import pytest

from goldenstore.options.declarations import JudgingOptions, OutcomeOptions, RunningOptions
from goldenstore.options.kinds import Switch
from goldenstore.options.option import options_of

_MET_A_BUNDLE = pytest.StashKey[bool]()

INCONCLUSIVE = "inconclusive"
"""The name under which pytest counts such cases, and that of the item's property that holds the reason."""

OPTIONS = {
    declared.flag.removeprefix("--"): (name, declared)
    for group in (RunningOptions, JudgingOptions, OutcomeOptions)
    for name, declared in options_of(group).items()
}
"""Each option's field name and declaration, by what follows `--golden-` in its flag."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("golden", "replaying golden bundles (*.golden.h5)")
    for word, (_, declared) in OPTIONS.items():
        kind = declared.kind
        form: dict[str, Any] = {"action": "store_true"}
        if not isinstance(kind, Switch):
            form = {
                "action": "append" if kind.repeats else "store",
                "type": kind.word_type,
                "metavar": declared.metavar or word.upper(),
            }
        group.addoption(f"--golden-{word}", help=f"As `golden replay {declared.flag}`.", **form)
    group.addoption("--golden-exclude", action="append", metavar="PATTERN", help="As `golden replay --exclude`.")


def given_options(config: pytest.Config) -> dict[str, Any]:
    """The value of each `--golden-` option by its field name, or None where it was not given."""
    return {name: config.getoption(f"--golden-{word}") for word, (name, _) in OPTIONS.items()}


class _FailIfAllSkipped:
    """Fails a run in which every case was skipped or inconclusive, as `golden replay` does.

    It watches pytest's reports and not the items, since under pytest-xdist the main process has no items.
    """

    def __init__(self) -> None:
        self._were_skipped: set[bool] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.location[0].endswith(".h5"):
            self._were_skipped.add(report.skipped and not hasattr(report, "wasxfail"))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_main_process = not hasattr(session.config, "workerinput")
        if self._were_skipped == {True} and session.exitstatus == pytest.ExitCode.OK and is_main_process:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        inconclusive = terminalreporter.stats.get(INCONCLUSIVE, [])
        for report in inconclusive:
            reason = dict(report.user_properties)[INCONCLUSIVE]
            terminalreporter.write_line(f"INCONCLUSIVE {report.nodeid} - {reason}", yellow=True)
        if self._were_skipped == {True} and inconclusive:
            terminalreporter.write_line("golden: every case that ran is inconclusive, so the run fails", red=True)
        elif self._were_skipped == {True}:
            terminalreporter.write_line("golden: every case was skipped, so the run fails; -rs says why", red=True)


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport | pytest.CollectReport) -> tuple[str, str, str] | None:
    """Counts inconclusive cases apart from skips, which is what they are to the rest of pytest."""
    if not isinstance(report, pytest.TestReport) or not report.location[0].endswith(".h5"):
        return None
    if report.when == "call" and report.skipped and INCONCLUSIVE in dict(report.user_properties):
        return INCONCLUSIVE, "?", "INCONCLUSIVE"
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_FailIfAllSkipped())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if _MET_A_BUNDLE in config.stash:
        from goldenstore.pytest_plugin.items import check_collection, deselect_excluded

        check_collection(config, items)
        deselect_excluded(config, items)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collects every `*.golden.h5`, and any other `.h5` file that is named on a command line with --golden-device."""
    named = (
        file_path.suffix == ".h5" and parent.config.getoption("golden_device") and parent.session.isinitpath(file_path)
    )
    if not (named or file_path.name.endswith(".golden.h5")):
        return None
    from goldenstore.pytest_plugin.items import BundleFile

    parent.config.stash[_MET_A_BUNDLE] = True
    return BundleFile.from_parent(parent, path=file_path)
