"""Operations between padded batches and packed tokens: Unpad, Pad and their hidden-state forms."""

import torch
from torch import Tensor
from torch.nn import functional

from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A2, F16, I32, I64, P310
from goldenstore.recorders.references.atb.rules.shapes import Size

_BATCH = Size(high=64)
_LONGEST = 4096


class Unpad(Operation):
    chips = (A2, P310)
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        c.statuses(rank="TENSOR_DIM")
        ids = c.input("ids", I64, [_BATCH, Size(draw=[2, 3, 15, 16, 17, 33, 128])], legal=(1, 50))
        batch = ids.shape[0]
        c.input("padding", I32, [batch, 1])
        c.input("tokens", I64, [1, 1])
        c.input("lengths", I32, [batch, 1])
        c.output("packed", I64, [1, ids.numel], accepts="same size")
        c.output("padding_before", I32, [batch, 1], accepts="same size")
        c.output("offsets", I32, [1, ids.numel], accepts="same size")

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        batch, width = call.inputs["ids"].shape
        lengths = torch.from_numpy(data.rng.integers(1, max(width, 2), (batch, 1)))
        # The kernel writes a whole row of zeros after the last token. Two sequences are kept to half a row, so that
        # there is enough padding for it to stay inside the outputs and leave other tensors alone.
        lengths[-2:].clamp_(max=max(width // 2, 1))
        ids = data.declared(call.inputs["ids"]) * (torch.arange(width) < lengths)
        return {"ids": ids, "padding": (width - lengths).cumsum(0), "tokens": lengths.sum(), "lengths": lengths}

    def reference(
        self, call: AcceptedCall, ids: Tensor, padding: Tensor, tokens: Tensor, lengths: Tensor
    ) -> list[Tensor]:
        real = torch.arange(ids.shape[1]) < lengths
        before = functional.pad(padding[:-1], (0, 0, 1, 0))
        packed, offsets = (
            functional.pad(values[real], (0, ids.numel() - int(real.sum())))[None]
            for values in (ids, before.expand_as(ids))
        )
        return [packed, before, offsets]


class Pad(Operation):
    """Despite its name, it picks the last token of each sequence."""

    chips = (A2, P310)
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        c.statuses(rank="TENSOR_DIM")
        batch, width = c.input("ids", I64, [_BATCH, Size(draw=[2, 3, 15, 16, 17, 33])], index=3, legal=(1, 50)).shape
        possible = range(batch, batch * width + 1)
        tokens = c.choose(possible, lambda inputs: inputs[0].shape[0], otherwise=batch * ((width + 1) // 2))
        # The kernel copies whole 32-byte blocks, so with any other width it writes past the end of its output.
        hidden = c.input("hidden", F16, [tokens, Size(draw=[16, 32, 48, 64, 128, 1024])], bounds=(-1, 1))
        c.input("offsets", I32, [1, hidden.shape[0]])
        c.input("lengths", I32, [batch, 1])
        c.output("y", F16, [batch, hidden.shape[1]])

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        batch, width = call.inputs["ids"].shape
        lengths = torch.tensor(data.lengths(call.inputs["hidden"].shape[0], batch, high=width))
        before = (width - lengths).cumsum(0) - (width - lengths)
        ids = data.declared(call.inputs["ids"]) * (torch.arange(width) < lengths[:, None])
        return {"offsets": before.repeat_interleave(lengths), "lengths": lengths, "ids": ids}

    def reference(self, call: AcceptedCall, hidden: Tensor, offsets: Tensor, lengths: Tensor, ids: Tensor) -> Tensor:
        return hidden[lengths.flatten().cumsum(0) - 1]


def _lengths(c: Rules) -> tuple[list[int], int]:
    longest = c.integer("maxSeqLen", _LONGEST, low=1, high=_LONGEST, draw=[1, 7, 16, 33, 64])
    c.statuses(rank="TENSOR_DIM", size="TENSOR_SIZE")
    return c.integers("qSeqLen", [], range(1, 33), low=1, high=longest), longest


class UnpadWithHiddenState(Operation):
    chips = (A2,)

    def rules(self, c: Rules) -> None:
        lengths, longest = _lengths(c)
        x = c.input("x", F16, [len(lengths), longest, Size(draw=[16, 32, 48, 128, 2048])])
        c.output("y", F16, [sum(lengths), x.shape[2]])

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        return torch.cat([sequence[:length] for sequence, length in zip(x, call["qSeqLen"], strict=True)])


class PadWithHiddenState(Operation):
    chips = (A2,)
    repairs = ("shape",)

    def rules(self, c: Rules) -> None:
        lengths, longest = _lengths(c)
        x = c.input("x", F16, [sum(lengths), Size(draw=[16, 32, 48, 128, 2048])])
        c.kernel_needs(x.shape[1] <= _LONGEST, f"the last axis must be at most {_LONGEST}")
        c.output("y", F16, [len(lengths), longest, x.shape[1]])

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        parts = x.split(call["qSeqLen"])
        return torch.stack([functional.pad(part, (0, 0, 0, call["maxSeqLen"] - len(part))) for part in parts])
