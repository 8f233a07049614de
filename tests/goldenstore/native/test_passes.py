"""The native passes give what their NumPy twins give."""

import numpy as np
import pytest
import torch

from goldenstore import native
from goldenstore.bundle import Bundle, BundleWriter, Manifest
from goldenstore.bundle.codec import decode_chunk, encode_chunk
from goldenstore.errors import BundleError
from goldenstore.execution.tensors import load, store
from goldenstore.model.case import Recording
from goldenstore.model.expectation import Rows
from goldenstore.verdict import STANDARDS, Context
from goldenstore.verdict.floats import tolerances
from tests.goldenstore.native.comparisons import assert_is_plain_tally, drawn_comparison
from tests.support import record_call

pytestmark = pytest.mark.skipif(native.PASSES is None, reason="golden was installed without a C compiler")


def test_the_tally_is_the_plain_one():
    calls = map(drawn_comparison, range(1500))
    tallies = [assert_is_plain_tally(native.PASSES.tally(*call), call) for call in calls]
    passed, non_finite = sum(not x.mismatches for x in tallies), sum(bool(x.non_finite) for x in tallies)
    assert passed > 300 and 300 < non_finite < len(tallies) - passed


def test_every_float16_is_read_rightly():
    halves = np.arange(1 << 16, dtype="<u2")
    with np.errstate(invalid="ignore"):
        numbers = (halves, 0, False, 0), (halves.view("<f2").astype("<f4"), 2, False, 0), (halves * 0, 1, False, 0)
    assert native.PASSES.tally(*numbers, len(halves), None, 1.0, 65504.0, False, 0, 0)[:3] == (0, 0, 0)


@pytest.mark.parametrize("change", [{"count": 10**6}, {"count": -1}, {"skipped": b""}, {"row_length": 3, "column": 3}])
def test_sizes_that_do_not_fit_are_refused(change):
    with pytest.raises(ValueError, match="do not fit"):
        native.PASSES.tally(*drawn_comparison(1)._replace(**change))


@pytest.mark.parametrize("width", [1, 2, 4, 8])
@pytest.mark.parametrize("count", [1, 1003, 1 << 16])
def test_a_chunk_has_the_same_bytes_either_way(monkeypatch, width, count):
    elements = np.random.default_rng(count).integers(0, 256, width * count, np.uint8).view(f"<u{width}")
    frame, joined, joined_plainly = encode_chunk(elements), np.zeros_like(elements), np.zeros_like(elements)
    decode_chunk(frame, joined)
    monkeypatch.setattr(native, "PASSES", None)
    decode_chunk(frame, joined_plainly)
    assert encode_chunk(elements) == frame and joined.tobytes() == joined_plainly.tobytes() == elements.tobytes()


def written(path, recording):
    with BundleWriter.create(path, Manifest()) as writer:
        writer.add(recording)
    return path


def judged(path, actual):
    with Bundle(path) as bundle:
        case, blobs = bundle.read(0)
        return STANDARDS.load("calibrated")().judge(actual, case.programs[0].values()[0], Context(blobs))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_a_large_output_is_judged_alike_from_a_bundles_planes(tmp_path, monkeypatch, dtype):
    x = torch.randn(301, 1001, generator=torch.Generator().manual_seed(0)).to(dtype)
    case, blobs = record_call("torch.sin", x)
    rule, blobs = case.programs[0].values()[0].rule, list(blobs)
    rule.nearest, rule.rows = None, Rows(store(torch.full((301, 2), 0.2), blobs), 0.2)
    path, right = written(tmp_path / "b.h5", Recording(case, blobs)), x.double().sin().to(dtype)
    one, row = right.clone(), right.clone()
    one[270, 5] += 0.1
    # Row 261 lies in two pieces.
    room = tolerances(load(rule.permitted, blobs))[261]
    row[261] = (x[261].double().sin() + 0.5 * room * (-1) ** torch.arange(1001)).to(dtype)
    outputs = [right, one, row]
    natively = [judged(path, output) for output in outputs]
    assert [finding.problem for finding in natively] == [None, "mismatch", "row"]
    assert natively[1].worst.index == (270, 5) and natively[2].worst.index[0] == 261
    monkeypatch.setattr(native, "PASSES", None)
    for finding, plain in zip(natively, (judged(path, output) for output in outputs), strict=True):
        assert (finding.problem, finding.mismatches, finding.worst) == (plain.problem, plain.mismatches, plain.worst)
        assert finding.used == pytest.approx(plain.used, rel=1e-5)

    monkeypatch.undo()
    damaged = bytearray(path.read_bytes())
    with Bundle(path) as bundle:
        frame = bundle.read(0).blobs.frames(case.programs[0].values()[0].expected.data)[-1]
    damaged[damaged.index(frame) + len(frame) // 2] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(BundleError, match="damaged"):
        judged(path, right)
