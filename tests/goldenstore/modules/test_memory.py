"""Recording keeps a step's tensors on disk, and frees each module's analysis before it begins the next."""

import gc

import pytest
import torch
from torch import nn

from goldenstore.execution.tensors import same_bits
from goldenstore.modules.recording import recorder
from goldenstore.modules.recording.spill import Spill
from tests.goldenstore.modules.ports import blamed, override, record, replay


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.complex64])
def test_a_spilled_tensor_keeps_its_bits_and_its_layout(tmp_path, dtype):
    whole = torch.randint(2, (2, 40, 30, 20), generator=torch.Generator().manual_seed(0)).to(dtype)
    originals = [whole, whole.permute(0, 2, 3, 1), whole[:, :, ::2], whole[:1].expand_as(whole), whole[0, 0, 0]]
    spill = Spill(tmp_path)
    copies = list(map(spill.copy, originals))
    spill.release()
    for original, copy in zip(originals, copies, strict=True):
        assert same_bits(copy, original) and copy.stride() == original.clone().stride()


def layers(depth):
    torch.manual_seed(0)
    return nn.Sequential(*(nn.Sequential(nn.Linear(32, 32), nn.ReLU()) for _ in range(depth))).half()


def step(model):
    x = torch.randn(256, 32, generator=torch.Generator().manual_seed(1)).half()
    model(x).backward(x)


def test_each_further_layer_adds_only_its_weights_and_what_it_is_handed(tmp_path, monkeypatch):
    def counting(recording, pack=recorder.pack_case):
        tensors = [x for x in gc.get_objects() if type(x) is torch.Tensor and not x._is_zerotensor()]
        # The storage of a mapped file cannot be resized, which tells it from memory.
        storages = {x.untyped_storage().data_ptr(): x.untyped_storage() for x in tensors}
        held.append(sum(x.nbytes() for x in storages.values() if x.resizable()))
        return pack(recording)

    monkeypatch.setattr(recorder, "pack_case", counting)
    peaks = []
    gc.collect()
    gc.freeze()  # This hides what other tests have left.
    gc.disable()  # Nothing may wait for the collector, which seldom runs in a large program.
    try:
        for depth in (1, 6):
            held = []
            with torch.no_grad():
                record(tmp_path / "b.h5", layers(depth), lambda model: model(torch.randn(256, 32).half()))
            peaks.append(max(held))
    finally:
        gc.enable()
        gc.unfreeze()
    # The outermost module's own case holds the one tensor that it hands to each layer.
    assert peaks[0] > 0 and peaks[1] - peaks[0] <= 5 * 2 * (256 * 32 + 33 * 32)


def test_a_step_that_went_through_the_disk_is_judged_like_any_other(tmp_path):
    record(tmp_path / "b.h5", port := layers(2), step)
    assert list(tmp_path.iterdir()) == [tmp_path / "b.h5"]
    # Two of the seven modules have no gradient to judge: they have no weights, and their input needs none.
    assert replay(tmp_path / "b.h5", port, step, both=True).summary == {"passed": 12}
    override(port[1][1], forward=lambda _, x: nn.functional.leaky_relu(x))
    assert blamed(replay(tmp_path / "b.h5", port, step)) == {"1.1"}
