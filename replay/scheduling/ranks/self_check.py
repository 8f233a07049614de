"""Lets the ranks of a CPU self-check run a reference that needs every rank's call."""

import functools
from collections.abc import Mapping
from typing import Any

import torch.distributed as dist

from goldenstore.execution.allow_list import Operator
from goldenstore.execution.operators import CallArguments, Collective


def with_gathered_calls(references: Mapping[str, Operator]) -> dict[str, Operator]:
    """The references, with each collective replaced by a function that first fetches the other ranks' arguments."""
    return {
        op: functools.partial(_on_this_rank, function) if isinstance(function, Collective) else function
        for op, function in references.items()
    }


def _on_this_rank(reference: Collective, /, *args: Any, **kwargs: Any) -> Any:
    own = CallArguments(list(args), kwargs)
    calls = [own] * dist.get_world_size()
    dist.all_gather_object(calls, own)
    calls[dist.get_rank()] = own  # A reference may write to its arguments, so this rank's must not be copies.
    return reference.function(calls)[dist.get_rank()]
