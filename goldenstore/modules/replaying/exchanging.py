"""Exchanges the tensors that go into a port's module and come out of it for the recorded ones.

The port's own tensors are kept as evidence: an output against the module, and an input against its caller.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from goldenstore.model.expectation import Exact
from goldenstore.model.module_call import Crossing
from goldenstore.modules.boundary import (
    AFTER,
    handed_name,
    is_additive_mask,
)
from goldenstore.modules.replaying.judging import Evidence, Product
from goldenstore.modules.replaying.matching import (
    Gate,
    as_recorded,
    exchanged,
    padded_tokens,
    paired,
    with_recorded_padding,
)
from goldenstore.modules.replaying.recorded import RecordedCall


@dataclass
class Running:
    """A call of a port's module that has not returned. It has several `parts` if the port has merged modules."""

    parts: list[Evidence]
    choices: Iterator[Tensor]
    caller: "Running | None"
    gate: Gate = field(default_factory=Gate)
    sources: dict[str, Tensor] = field(default_factory=dict)
    """Its inputs that require a gradient, by their recorded names."""
    seen_inputs: list[Tensor] = field(default_factory=list)
    padded: Tensor | None = None
    """The tokens that its attention mask marks as padding. What it makes for them is not judged."""


class Exchanger:
    """With `substitute`, every module gets the recorded inputs, and its caller the recorded outputs.

    Without it, only the outermost module's tensors, and integers such as the chosen experts, follow the recording.
    """

    def __init__(self, substitute: bool) -> None:
        self._substitute = substitute

    def _follows(self, running: Running, recorded: Tensor) -> bool:
        """Whether a tensor at this call's boundary is exchanged for the recorded one."""
        return self._substitute or running.caller is None or not recorded.is_floating_point()

    def enter(self, running: Running, given: dict[str, Tensor]) -> dict[str, Tensor]:
        """Notes the inputs as products of the caller, and returns those that the module gets in their place."""
        new: dict[str, Tensor] = {}
        caller = running.caller.parts[0] if running.caller else None
        for part in running.parts:
            call, names = part.call, paired(part.call.stored.inputs, given)
            call.was_called = True
            for crossing in call.stored.inputs:
                recorded = call.tensor(crossing.value)
                if "mask" in crossing.name and running.padded is None:
                    running.padded = padded_tokens(recorded)
                if (name := names.get(crossing.name)) is None:
                    part.is_as_recorded &= not recorded.is_floating_point() or is_additive_mask(recorded)
                    continue
                own = as_recorded(given[name], recorded)
                seen = with_recorded_padding(own, recorded, running.caller.padded if running.caller else None)
                running.seen_inputs.append(seen)
                if caller is not None and self._substitute:
                    # If the recorded caller is missing from the port, only the budget from the very start applies.
                    rule = crossing.whole if call in caller.call.children else crossing.drift
                    caller.products[handed_name(call.stored.key, crossing.name)] = Product(
                        seen, recorded, rule, call.stored_blobs
                    )
                elif caller is None and not recorded.is_floating_point() and ("position" in name or "mask" in name):
                    # The program may sample other tokens, but its positions and masks must be the recorded ones.
                    part.given[name] = Product(seen, recorded, Exact(), ())
                if (self._follows(running, recorded) or seen is not own) and name not in new:
                    new[name] = exchanged(
                        given[name], own, recorded if self._follows(running, recorded) else seen, running.gate
                    )
                    if new[name].requires_grad:  # The module may write to its input, and so gets a copy of the source.
                        running.sources[crossing.name], new[name] = new[name], new[name].clone()
        return new

    def leave(
        self, running: Running, returned: dict[str, Tensor], written: dict[str, Tensor]
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Notes the outputs as products. Returns them by their recorded names, and what the caller gets instead."""
        if len(running.parts) > 1:
            return {}, self._leave_merged(running, returned)
        (part,) = running.parts
        call, outputs, replaced = part.call, {}, {}
        names = paired([x for x in call.stored.outputs if not x.name.endswith(AFTER)], returned)
        for crossing in call.stored.outputs:
            own = returned[names[crossing.name]] if crossing.name in names else written.get(crossing.name)
            if own is not None:
                host = as_recorded(own, call.tensor(crossing.value))
                product = self._note_output(part, crossing, host, running.padded)
                outputs[crossing.name] = own
                follows = self._follows(running, product.recorded)
                if crossing.name in names and (follows or product.actual is not host):
                    new = product.recorded if follows else product.actual
                    replaced[names[crossing.name]] = exchanged(own, host, new, Gate())
        if (
            call.stored.outputs
            and call.stored.outputs[0].name not in outputs
            and not call.stored.outputs[0].name.endswith(AFTER)
        ):
            part.misfit = _misfit(call, returned)
        return outputs, replaced

    def _leave_merged(self, running: Running, returned: dict[str, Tensor]) -> dict[str, Tensor]:
        """A merged module's first output holds those of its parts, side by side along the last axis."""
        crossings = [(part, x) for part in running.parts for x in part.call.stored.outputs[:1]]
        recorded = [part.call.tensor(x.value) for part, x in crossings]
        widths = [x.shape[-1] for x in recorded if x.dim()]
        name, own = next(iter(returned.items()), ("", torch.empty(())))
        if own.shape[-1:] != (sum(widths),) or any(
            x.numel() * sum(widths) != own.numel() * x.shape[-1] for x in recorded
        ):
            running.parts[0].misfit = _misfit(running.parts[0].call, returned)
            return {}
        pieces = list(map(as_recorded, own.detach().cpu().split(widths, -1), recorded))
        for (part, crossing), piece in zip(crossings, pieces, strict=True):
            self._note_output(part, crossing, piece, None)
        return (
            {name: exchanged(own, torch.cat(pieces, -1), torch.cat(recorded, -1), Gate())} if self._substitute else {}
        )

    def _note_output(self, part: Evidence, crossing: Crossing, seen: Tensor, padded: Tensor | None) -> Product:
        recorded = part.call.tensor(crossing.value)
        # For an outermost call the two budgets start from the same inputs, but `whole` also allows for other experts.
        rule = crossing.whole if self._substitute or part.call.stored.caller is None else crossing.drift
        product = Product(with_recorded_padding(seen, recorded, padded), recorded, rule, part.call.stored_blobs)
        if self._substitute or recorded.is_floating_point():
            part.products[crossing.name] = product
        return product


def _misfit(call: RecordedCall, returned: dict[str, Tensor]) -> str:
    """Says that a module returns nothing like the recorded output."""
    found = ", ".join(f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" for x in returned.values())
    wanted = call.stored.outputs[0].value
    reason = f"it returns {found or 'no tensor'}, where the recording has {wanted.dtype}{list(wanted.shape)}"
    return reason + "; if that is as designed, list it under `ignored` in the module map"
