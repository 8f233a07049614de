"""Passes the sequence lengths of attention operations to ATB's test library, which needs them on the host.

The library takes the values by name, and guesses from a few hint parameters which inputs they belong to. A wrong guess
would leave a null pointer or the wrong lengths. So the hints are chosen to make it guess right, whatever the
operation's real parameters are, and a case that no hints suit is skipped.
"""

import itertools
from typing import Any

from goldenstore.errors import Unsupported
from goldenstore.replay.atb.step import AtbCall, require

_UNREACHABLE = "the library cannot give host data to these inputs"
_PREFIX_ENCODER, _WINDOW_MASK, _CAUSAL_MASK = 4, 7, 9
_QUANTISATION_INPUTS = {0: 0, 3: 4, 2: 5}
_PAGED_KEYS = {"lengths": "contextLens", "running": "batchRunStatus", "query_lengths": "qLens"}


def host_data(call: AtbCall) -> dict[str, Any]:
    """The hints and the values to give the library. Empty if no input is read on the host."""
    slots = {facts.name: slot for slot, facts in enumerate(call.inputs) if facts.host}
    if not slots:
        return {}
    if call.operation == "PagedAttentionOperation":
        hints, keys = _paged_hints(slots), [_PAGED_KEYS[name] for name in slots]
    else:
        require(call.operation == "SelfAttentionOperation" and "running" not in slots, _UNREACHABLE)
        hints, keys = _self_hints(call, list(slots.values()))
    values = [call.tensors[slot].cpu().flatten().tolist() for slot in slots.values()]
    return {**hints, **dict(zip(keys, values, strict=True))}


def _paged_hints(slots: dict[str, int]) -> dict[str, int]:
    require(slots.get("lengths") in (3, 4) and len(slots) <= 2 and set(slots) <= set(_PAGED_KEYS), _UNREACHABLE)
    between = max(max(slots.values()) - slots["lengths"] - 1, 0)
    require(between <= 1, _UNREACHABLE)
    return {"mlaVHeadSize": 4 - slots["lengths"], "maskType": between}


def _self_hints(call: AtbCall, slots: list[int]) -> tuple[dict[str, int], list[str]]:
    if call.params.get("calcType") == _PREFIX_ENCODER:
        require(slots in ([4, 5], [5, 6]), _UNREACHABLE)
        return {"CalcType": _PREFIX_ENCODER, "maskType": _CAUSAL_MASK if slots[0] == 4 else 0}, ["seqLen", "kvSeqLen"]
    for quantisation, log_n, mask in itertools.product(_QUANTISATION_INPUTS, (0, 1), (0, _WINDOW_MASK)):
        if slots == _guessed_slots(len(call.tensors), _QUANTISATION_INPUTS[quantisation] + log_n, mask == _WINDOW_MASK):
            hints = {"quantType": quantisation, "scaleType": log_n, "maskType": mask}
            return hints, ["tokenOffset", "seqLen"][-len(slots) :]
    raise Unsupported(_UNREACHABLE)


def _guessed_slots(inputs: int, trailing: int, window: bool) -> list[int]:
    """Where the library puts tokenOffset, if anywhere, and seqLen."""
    by_leading = {3: [2], 4: [3], 5: [4], 6: [3, 4] if window else [4], 7: [4, 5]}
    return by_leading.get(inputs - trailing, [5, 6] if inputs == 8 else [6, 7])
