"""Record CPU references anywhere, replay them on Ascend NPUs.

The public API is what `__all__` lists, and docs/reference/python.md describes it. Each name is imported when it is
first used, so that `import goldenstore` does not load torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goldenstore.api.assertion import assert_calibrated
    from goldenstore.api.kernel_assertion import assert_kernel
    from goldenstore.api.reading import open_bundle
    from goldenstore.api.recording import record_bundle
    from goldenstore.api.replaying import replay_bundle
    from goldenstore.errors import GoldenError, Unsupported
    from goldenstore.model.result import Report, Result
    from goldenstore.modules.blocks import capture_modules, replay_modules
    from goldenstore.recorders.calibration import unspecified
    from goldenstore.recorders.capture.block import capture

__version__ = "1.0.0"

__all__ = [
    "GoldenError",
    "Report",
    "Result",
    "Unsupported",
    "assert_calibrated",
    "assert_kernel",
    "capture",
    "capture_modules",
    "open_bundle",
    "record_bundle",
    "replay_bundle",
    "replay_modules",
    "unspecified",
]

# The module in which each public name is defined.
_HOMES = {
    "GoldenError": "errors",
    "Unsupported": "errors",
    "Report": "model.result",
    "Result": "model.result",
    "assert_calibrated": "api.assertion",
    "assert_kernel": "api.kernel_assertion",
    "open_bundle": "api.reading",
    "record_bundle": "api.recording",
    "replay_bundle": "api.replaying",
    "capture": "recorders.capture.block",
    "capture_modules": "modules.blocks",
    "replay_modules": "modules.blocks",
    "unspecified": "recorders.calibration",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'goldenstore' has no attribute '{name}'")
    return getattr(importlib.import_module(f"goldenstore.{_HOMES[name]}"), name)
