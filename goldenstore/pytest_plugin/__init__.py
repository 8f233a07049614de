"""Makes each case of a bundle a pytest item. Until it meets a bundle, it imports nothing else of golden."""

from pathlib import Path
from typing import Any

import pytest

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


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    named = (
        file_path.suffix == ".h5" and parent.config.getoption("golden_device") and parent.session.isinitpath(file_path)
    )
    if not (named or file_path.name.endswith(".golden.h5")):
        return None
    from goldenstore.pytest_plugin.items import BundleFile

    return BundleFile.from_parent(parent, path=file_path)
