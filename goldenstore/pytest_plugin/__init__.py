"""Makes each case of a bundle a pytest item. Until it meets a bundle, it imports nothing else of golden."""

from pathlib import Path
from typing import Any

import pytest

_MET_A_BUNDLE = pytest.StashKey[bool]()
_REPEATS = {"action": "append", "default": []}
OPTIONS: dict[str, dict[str, Any]] = {
    "device": {"metavar": "DEVICE"},
    "device-defaults": {"action": "store_true"},
    "atb-route": {"metavar": "ROUTE"},
    "kernel": {"metavar": "OP=FILE.py:FUNC", **_REPEATS},
    "import": {"metavar": "MODULE", **_REPEATS},
    "compile": {"action": "store_true"},
    "compile-backend": {"metavar": "NAME"},
    "repeat": {"metavar": "N", "type": int, "default": 1},
    "timeout": {"metavar": "SECONDS", "type": float},
    "standard": {"metavar": "NAME", **_REPEATS},
    "rtol": {"metavar": "X", "type": float},
    "atol": {"metavar": "X", "type": float},
    "widen": {"metavar": "FILE", "type": Path},
    "waivers": {"metavar": "FILE", "type": Path},
    "strict": {"action": "store_true"},
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("golden", "replaying golden bundles (*.golden.h5)")
    for name, form in OPTIONS.items():
        group.addoption(f"--golden-{name}", help=f"As `golden replay --{name}`.", **form)


class _Evidence:
    """Fails a run in which every case was skipped, as `golden replay` does.

    It goes by pytest's reports, since with pytest-xdist the main process has no items.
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
        if self._were_skipped == {True}:
            terminalreporter.write_line("golden: every case was skipped, so the run fails; -rs says why", red=True)


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Evidence())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if _MET_A_BUNDLE in config.stash:
        from goldenstore.pytest_plugin.items import check_collection

        check_collection(config, items)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    named = (
        file_path.suffix == ".h5" and parent.config.getoption("golden_device") and parent.session.isinitpath(file_path)
    )
    if not (named or file_path.name.endswith(".golden.h5")):
        return None
    from goldenstore.pytest_plugin.items import BundleFile

    parent.config.stash[_MET_A_BUNDLE] = True
    return BundleFile.from_parent(parent, path=file_path)
