"""Quantised products are analysed a slice at a time, however their weights are stored, and get the same budget."""

import pytest
import torch

from goldenstore.recorders.calibration import calibrate
from goldenstore.recorders.calibration.analyses import sliced
from tests.trial_kernels.trial import Function

DEPTH, COLUMNS = 24, 256


def unpacked(packed):
    assert packed.is_contiguous()
    shifts = 4 * torch.arange(2 * packed.element_size())
    return (packed.long().unsqueeze(-1) >> shifts & 0xF).flatten(-2)


@pytest.mark.parametrize(
    ("shape", "dtype", "matrix"),
    [
        ((DEPTH, COLUMNS // 8), torch.int32, unpacked),
        ((DEPTH, COLUMNS // 2), torch.uint8, unpacked),
        ((COLUMNS, DEPTH), torch.int8, torch.t),
        ((DEPTH, COLUMNS), torch.int8, lambda weight: weight.view(-1).view(DEPTH, -1)),
    ],
    ids=["eight in an int32", "two in a byte", "transposed", "refusing gaps"],
)
def test_the_weights_are_cut_by_columns(monkeypatch, shape, dtype, matrix):
    generator, widths = torch.Generator().manual_seed(0), []

    def reference(x, weight, scale):
        widths.append(len(scale))
        return x @ (matrix(weight).to(x.dtype) * scale)

    weight = torch.randint(torch.iinfo(dtype).max, shape, dtype=dtype, generator=generator)
    x, scale = (torch.rand(size, generator=generator).bfloat16() for size in ([1, DEPTH], [COLUMNS]))
    function = Function(reference, [x, weight, scale], sliceable=True)
    plain, whole, pieces = function(function.inputs()), [], []
    calibrate(function, plain, whole)
    monkeypatch.setattr(sliced, "LARGE", DEPTH * COLUMNS // 2)
    monkeypatch.setattr(sliced, "_SLICE", 1664)
    widths.clear()
    calibrate(function, plain, pieces)
    assert max(widths) == 64
    assert [blob.tobytes() for blob in pieces] == [blob.tobytes() for blob in whole]
