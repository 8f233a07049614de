"""Holds a case's `requires` against a host, as a device's environment describes it. It does not import torch."""

from collections.abc import Mapping

from goldenstore.model.case import Requirements
from goldenstore.model.soc import soc_family
from goldenstore.model.versions import at_least

_NPU_STACK = ("torch_npu", "cann", "driver")


def unmet_requirement(requires: Requirements, kind: str, host: Mapping[str, str]) -> str | None:
    """The first requirement that the host does not meet, if any.

    Args:
        requires: What the case needs.
        kind: The kind of device, such as `npu`.
        host: The version of `torch` and, for an NPU, the `soc` and the versions of its stack.
    """
    if kind == "npu":
        if requires.soc and host["soc"] not in [soc_family(name) or name for name in requires.soc]:
            return f"requires {' or '.join(requires.soc)}"
        for part in _NPU_STACK:
            if part in requires.versions and not at_least(host[part], requires.versions[part]):
                return f"requires {part} {requires.versions[part]} or later (this host's is {host[part]})"
    if requires.devices and kind not in requires.devices:
        return f"requires the device {' or '.join(requires.devices)}"
    if "torch" in requires.versions and not at_least(host["torch"], requires.versions["torch"]):
        return f"requires torch {requires.versions['torch']} or later"
    return None
