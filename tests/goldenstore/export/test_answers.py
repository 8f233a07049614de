"""`export` and `open_bundle` give one valid answer, and a mask of the elements that could be otherwise."""

import json
from pathlib import Path

import pytest
import torch

import goldenstore
from goldenstore.execution.tensors import load, torch_dtype
from goldenstore.remote.opening import open_anywhere
from tests.support import golden, record_call, write_bundle

KEYS = torch.tensor([[5.0, 1, 5, 4], [1, 2, 3, 4]])
TABLE = torch.arange(1.0, 9).view(2, 4)


def looked_up(keys, table):
    best = keys.argmax(1, keepdim=True)
    return table.gather(1, best), best


def stored(tmp_path, recording):
    with goldenstore.open_bundle(write_bundle(tmp_path / "b.h5", [recording])) as cases:
        (case,) = cases.values()
    return list(case.expected.values()), [case.unspecified.get(name) for name in case.expected]


def test_a_row_that_a_tie_decides_has_a_valid_answer_and_a_mask(tmp_path):
    (values, indices), masks = stored(tmp_path, record_call("torch.mul", KEYS, TABLE, reference=looked_up))
    assert torch.equal(values, TABLE.gather(1, indices)) and KEYS.gather(1, indices).tolist() == [[5], [4]]
    assert [mask.tolist() for mask in masks] == [[[True], [False]]] * 2


def test_only_the_tied_indices_of_a_row_are_masked(tmp_path):
    _, (of_values, of_indices) = stored(tmp_path, record_call("torch.topk", KEYS, 3))
    assert of_values is None and of_indices.tolist() == [[True, True, False], [False] * 3]


def test_unsorted_values_come_in_the_order_of_their_indices(tmp_path):
    x = torch.randn(4, 50, generator=torch.Generator().manual_seed(0))
    (values, indices), masks = stored(tmp_path, record_call("torch.topk", x, 20, sorted=False))
    assert torch.equal(values, x.gather(1, indices)) and all(mask.all() for mask in masks)


def test_a_place_written_twice_holds_one_of_its_values(tmp_path):
    arguments = torch.zeros(3), (torch.tensor([0, 0, 2]),), torch.tensor([7.0, 8, 9])
    (expected,), (mask,) = stored(tmp_path, record_call("torch.index_put", *arguments))
    assert expected.tolist() in ([7, 0, 9], [8, 0, 9]) and mask.tolist() == [True, False, False]


@pytest.mark.parametrize("file_format", ["bin", "npy", "safetensors"])
def test_the_mask_is_exported_and_does_not_get_in_the_way(tmp_path, file_format):
    bundle = write_bundle(tmp_path / "b.h5", [record_call("torch.mul", KEYS, TABLE, reference=looked_up)])
    for _ in range(2):
        assert golden("export", bundle, "-o", tmp_path / "cases", "--format", file_format).exit_code == 0
    (folder,) = (tmp_path / "cases").iterdir()
    described = json.loads((folder / "case.json").read_text())["tensors"]
    assert (described["unspecified.0"]["dtype"], described["unspecified.0"]["shape"]) == ("bool", [2, 1])
    if file_format == "bin":
        assert (folder / "unspecified.0.bin").read_bytes() == b"\1\0"

    def judged(value, index):
        torch.tensor([value, 8.0]).numpy().tofile(folder / "actual.0.bin")
        torch.tensor([index, 3]).numpy().tofile(folder / "actual.1.bin")
        return golden("judge", bundle, folder).exit_code

    assert [judged(1, 0), judged(3, 2), judged(0, 0), judged(3, 0)] == [0, 0, 1, 1]


def test_a_format_1_bundle_keeps_its_values_and_gains_masks():
    path, masked = Path(__file__).parents[2] / "fixtures/format-1.h5", 0
    with goldenstore.open_bundle(path) as cases, open_anywhere(str(path)) as bundle:
        for number, case in enumerate(cases.values()):
            recording = bundle.read(number)
            for value in recording.case.programs[0].values():
                kept = load(value.expected, recording.blobs).to(torch_dtype(value.dtype))
                torch.testing.assert_close(case.expected[value.name], kept, rtol=0, atol=0, equal_nan=True)
            masked += bool(case.unspecified)
    assert masked
