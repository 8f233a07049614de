import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("golden", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("golden")

# Test processes run side by side, and their tensors are too small for threads to help.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(autouse=True)
def no_runs_alone(monkeypatch):
    """Spares each test of a failing replay the seconds that new workers take to run its bad cases again.

    A module that tests those runs overrides this fixture.
    """
    monkeypatch.setattr("goldenstore.replay.scheduling.isolation.Isolator.examine", lambda *arguments: None)


@pytest.fixture(autouse=True)
def one_recording_worker(monkeypatch):
    """Test processes fill the cores already, so a recording that is not given `--jobs` starts no second worker."""
    monkeypatch.setattr("goldenstore.recorders.pipeline.staffing.core_limit", lambda: 1)


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party case files and dumps, which the project does not ship."""
    folder = Path(os.environ.get("GOLDEN_SHARED") or Path(__file__).parents[2] / "shared")
    if not folder.is_dir():
        pytest.skip("needs third-party test data: set GOLDEN_SHARED to its folder")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip_in_ci((yield))


def _no_skip_in_ci(report):
    """CI installs everything, so a skip there means that something silently went untested."""
    if report.skipped and os.environ.get("GOLDEN_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"skipped, which CI does not allow: {report.longrepr}"
    return report
