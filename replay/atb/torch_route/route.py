"""The route through the nearest torch or torch_npu operator. It tests those kernels, which are mostly not ATB's."""

import torch.distributed as dist
from torch import Tensor

from goldenstore.execution.trees import leaves
from goldenstore.replay.atb.card import Card
from goldenstore.replay.atb.step import AtbCall, require
from goldenstore.replay.atb.torch_route.arithmetic import ARITHMETIC
from goldenstore.replay.atb.torch_route.collectives import COLLECTIVES
from goldenstore.replay.atb.torch_route.layers import LAYERS
from goldenstore.replay.atb.torch_route.movement import MOVEMENT

NEAREST = {**MOVEMENT, **ARITHMETIC, **LAYERS}


def run(card: Card, call: AtbCall) -> list[Tensor]:
    """Runs a call as its counterpart, or raises `Unsupported` if it has none."""
    require(not call.last_stage, "only ATB itself can say what it accepts")
    name = call.operation.removesuffix("Operation")
    if call.operation in COLLECTIVES:
        require(dist.is_initialized(), "torch.distributed is started only for two ranks or more")
        result = COLLECTIVES[call.operation](call)
    else:
        require(name in NEAREST, f"no operator is near enough to {name}")
        result = NEAREST[name](card, call)
    return leaves(result) if call.outputs else []
