"""Makes each case of a bundle a pytest item. Until it meets a bundle, it imports nothing else of golden."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("golden", "replaying golden bundles (*.golden.h5)")
    group.addoption("--golden-device", metavar="DEVICE", help="The device to replay on (default: npu:0).")
    group.addoption("--golden-standard", action="append", default=[], metavar="NAME", help="The pass rule.")
    group.addoption(
        "--golden-kernel", action="append", default=[], metavar="OP=FILE.py:FUNC", help="Replace an operator."
    )
    group.addoption("--golden-import", action="append", default=[], metavar="MODULE", help="Import it in the worker.")
    group.addoption("--golden-waivers", type=Path, metavar="FILE", help="Known failures, which become xfails.")
    group.addoption("--golden-timeout", type=float, metavar="S", help="Seconds after which a case counts as crashed.")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    named = (
        file_path.suffix == ".h5" and parent.config.getoption("golden_device") and parent.session.isinitpath(file_path)
    )
    if not (named or file_path.name.endswith(".golden.h5")):
        return None
    from goldenstore.pytest_plugin.items import BundleFile

    return BundleFile.from_parent(parent, path=file_path)
