"""Gives an operator that communicates the name of a group that holds all of a case's ranks.

HCCL makes up a group's name when the ranks meet, so a bundle cannot store it. A step has a label in its place, and each
label stands for a group of its own, because some operators may not share theirs with any other.
"""

import functools
from typing import Any

from goldenstore.model.arguments import Constant

GROUP_PREFIX = "group:"
"""What the name of a `device` constant starts with if it stands for a group. The group's label follows."""


class GroupLabel(str):
    """What a CPU reference gets in place of a group's name. It tells a group from text that only looks like one."""


def group_constant(label: str) -> Constant:
    """The stored argument that stands for the group with this label."""
    return Constant("device", GROUP_PREFIX + label)


def group_name(label: str, device: Any) -> str:
    """The name to give an operator on `device`. Every rank must ask for the same labels in the same order."""
    return _hccl_name(label, device) if device.type == "npu" else GroupLabel(label)


@functools.cache
def _hccl_name(label: str, device: Any) -> str:
    import torch.distributed as dist  # Here, as suites are listed without torch.

    name: str = dist.new_group(backend="hccl")._get_backend(device).get_hccl_comm_name(dist.get_rank())
    return name
