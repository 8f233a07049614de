"""What makes large cases and long runs cheap must not change what is found."""

import json
import random

import h5py
import numpy as np
import pytest
import torch
from msgspec.structs import replace

from goldenstore.bundle import Bundle, BundleWriter
from goldenstore.bundle.layout import CHUNK_BYTES
from goldenstore.bundle.packing import pack_case
from goldenstore.errors import BundleError
from goldenstore.model.compact_list import CompactList
from goldenstore.model.result import Finding, Result
from goldenstore.workers.threads import in_order, in_parallel
from tests.support import golden, record_call, replay_case, write_bundle

LENGTH = 1_200_001


@pytest.fixture(scope="module", params=[torch.float16, torch.float32], ids=str)
def product(request, tmp_path_factory):
    x, y = (torch.rand(LENGTH, generator=torch.Generator().manual_seed(seed)).add(1) for seed in (0, 1))
    recording = record_call("torch.mul", x.to(request.param), y.to(request.param))
    return write_bundle(tmp_path_factory.mktemp("large") / "product.h5", [recording])


def test_a_correctly_rounded_output_gets_the_finding_that_judging_each_element_gives(product):
    with Bundle(product) as bundle:
        by_hash, in_full = bundle.read(0), bundle.read(0)
        rule = in_full.case.programs[0].values()[0].rule
        assert rule.nearest is not None
        rule.nearest = None
        (first,), (second,) = replay_case(by_hash).outputs, replay_case(in_full).outputs
    assert (first.problem, first.elements) == (second.problem, second.elements) == (None, LENGTH)
    assert first.used == pytest.approx(second.used) and 0.1 < first.used < 1


@pytest.mark.parametrize("place", [0, 131_071, 131_072, 262_143, 262_144, 1_048_576, LENGTH - 1])
def test_one_wrong_element_is_found_wherever_the_pieces_meet(product, place):
    def kernel(x, y):
        result = x * y
        result[place] *= 1.02
        return result

    with Bundle(product) as bundle:
        (finding,) = replay_case(bundle.read(0), kernel).outputs
    assert (finding.problem, finding.mismatches, finding.worst.index) == ("mismatch", 1, (place,))
    assert finding.worst.actual == pytest.approx(1.02 * finding.worst.expected, rel=2e-3)


@pytest.mark.parametrize("nudged", [False, True], ids=["known by its hash", "judged in pieces"])
def test_damage_to_expected_values_never_passes(product, tmp_path, nudged):
    with Bundle(product) as bundle:
        case, blobs = bundle.read(0)
        location = blobs.locations[case.programs[0].values()[0].expected.data]
    with h5py.File(product) as file:
        dataset = file[("data1", "data2", "data4", "data8")[location.stream]]
        chunk = dataset.id.get_chunk_info_by_coord(((location.start + 3 * CHUNK_BYTES) // dataset.dtype.itemsize,))
    damaged = bytearray(product.read_bytes())
    damaged[chunk.byte_offset + 100] ^= 1  # In the lowest byte plane, far too little to fail the verdict.
    (tmp_path / "damaged.h5").write_bytes(damaged)

    def kernel(x, y):
        result = x * y
        result[-1] *= 1 + nudged * torch.finfo(x.dtype).eps
        return result

    with Bundle(tmp_path / "damaged.h5") as bundle, pytest.raises(BundleError, match="do not match their hash"):
        replay_case(bundle.read(0), kernel)
    assert golden("merge", tmp_path / "damaged.h5", "-o", tmp_path / "copy.h5").exit_code == 2


def test_parts_of_a_blob_and_its_copy_in_another_bundle_are_the_blob(product, tmp_path):
    with Bundle(product) as bundle:
        recording = bundle.read(0)
        whole = recording.blobs[0].view(np.uint8)
        for start, stop in [(0, 10), (CHUNK_BYTES - 3, CHUNK_BYTES + 6), (2 * CHUNK_BYTES, 1 << 40)]:
            assert recording.blobs.part(0, start, stop).tobytes() == whole[start:stop].tobytes()
        with BundleWriter.create(tmp_path / "copy.h5", bundle.manifest) as writer:
            writer.add_packed(pack_case(recording))
    assert (tmp_path / "copy.h5").read_bytes() == product.read_bytes()


def test_results_come_back_in_order_and_unchanged():
    results = [Result(str(n), "op", "passed", "", outputs=(Finding("output", used=n / 7),)) for n in range(3500)]
    results[1500].reason = "a name in another encoding: \udcff"
    positions = random.Random(0).sample(range(3500), 3500)
    kept = CompactList(Result)
    for position in positions:
        if position != 2500:
            kept.put(position, results[position])
    del results[2500]
    assert list(kept) == results
    assert (len(kept), kept[-1], kept[1030], kept[5:7]) == (3499, results[-1], results[1030], results[5:7])


def test_a_report_of_thousands_of_cases_keeps_their_order_and_its_one_failure(tmp_path):
    ones = record_call("torch.neg", torch.ones(2))
    wrong = ones._replace(blobs=[ones.blobs[0]] * 2)
    cases = [(wrong if n == 1100 else ones)._replace(case=replace(ones.case, id=f"neg/{n}")) for n in range(2100)]
    files = [word for kind in ("json", "html") for word in (f"--{kind}", tmp_path / f"report.{kind}")]
    assert golden("replay", write_bundle(tmp_path / "many.h5", cases), "--device", "cpu", *files).exit_code == 1
    report = json.loads((tmp_path / "report.json").read_text())
    assert [case["id"] for case in report["cases"]] == [f"neg/{n}" for n in range(2100)]
    assert report["summary"] == {"passed": 2099, "failed": 1}
    assert [group["cases"] for group in report["groups"]] == [["neg/1100"]]


@pytest.mark.parametrize("spread", [in_parallel, in_order])
def test_parallel_work_keeps_its_order_and_raises_any_thread_s_error(spread):
    assert list(spread(lambda n: n * n, range(1000))) == [n * n for n in range(1000)]
    with pytest.raises(ZeroDivisionError):
        list(spread(lambda n: 1 / (n - 700), range(1000)))
