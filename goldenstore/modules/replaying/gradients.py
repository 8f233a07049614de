"""Takes the gradients of one call of a port's module, as soon as the call returns.

The recorded gradients of its outputs are sent back to its inputs and weights and no further. So each module's backward
pass is judged on recorded values too, and the program's own backward pass is left as it is.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from goldenstore.modules.replaying.matching import Gate, as_recorded
from goldenstore.modules.replaying.recorded import RecordedCall


def gradients_of(
    backward: RecordedCall, sources: Mapping[str, Tensor], outputs: Mapping[str, Tensor], gate: Gate
) -> dict[str, Tensor] | None:
    """The gradients on the host, by their values' names. None if the port lacks an output that one would start from.

    Args:
        backward: The recorded backward pass.
        sources: The port's inputs and weights that require a gradient, by their recorded names.
        outputs: The port's outputs, by their recorded names.
        gate: Keeps the gradients from going on to earlier modules, which may share a weight with this one.
    """
    if not all(x.name in outputs for x in backward.stored.inputs):
        return None
    values = {x.name.removeprefix("grad."): x for x in backward.case.programs[0].values()}
    wanted = {name: x for name, x in sources.items() if name in values}
    starts = [
        (outputs[x.name], backward.tensor(x.value)) for x in backward.stored.inputs if outputs[x.name].requires_grad
    ]
    found: tuple[Tensor | None, ...] = (None,) * len(wanted)
    if starts and wanted:
        upstream = [x.reshape(output.shape).to(output.dtype).to(output.device) for output, x in starts]
        gate.is_closed = True
        try:
            found = torch.autograd.grad(
                [output for output, _ in starts], list(wanted.values()), upstream, retain_graph=True, allow_unused=True
            )
        finally:
            gate.is_closed = False
    gradients = {}
    for name, gradient in zip(wanted, found, strict=True):
        recorded, rows = backward.tensor(values[name].expected), backward.stored.gradient_rows.get(name)
        # A gradient that never arrives, as after a stray `detach`, is one of zero.
        host = torch.zeros_like(recorded) if gradient is None else gradient.cpu().to_dense()
        gradients[values[name].name] = as_recorded(
            host[list(rows)] if rows and gradient is not None else host, recorded
        )
    return gradients
