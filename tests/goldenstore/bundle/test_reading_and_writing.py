import h5py
import hdf5plugin  # noqa: F401  Lets stock h5py decode the chunks.
import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from goldenstore.bundle import Bundle, BundleWriter, Manifest
from goldenstore.bundle.codec import decode_chunk, encode_chunk
from goldenstore.bundle.layout import CASES_PER_PAGE, CHUNK_BYTES
from goldenstore.errors import BundleError
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import from_blob, same_bits, to_blob
from goldenstore.model.arguments import Input, Items, Output
from goldenstore.model.case import Buffer, Case, Program, Recording, Step, View
from goldenstore.model.dtypes import ITEM_SIZES
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from tests.support import golden, write_bundle


def holding(case_id, *tensors):
    builder, blobs = ProgramBuilder(), []
    builder.step("torch.clone", tensors)
    return Recording(Case(case_id, "torch.clone", (builder.finish(blobs),)), blobs)


def random_bits(dtype, shape, seed=0):
    count = int(np.prod(shape)) * ITEM_SIZES[dtype]
    return from_blob(
        np.random.default_rng(seed).integers(0, 2 if dtype == "bool" else 256, count, np.uint8), dtype, shape
    )


def inputs_of(bundle, number):
    case, blobs = bundle.read(number)
    return place(case.programs[0], blobs).views


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", ITEM_SIZES)
def test_every_dtype_keeps_its_bits_and_shape(tmp_path, dtype):
    tensors = [random_bits(dtype, shape) for shape in [(), (0, 3), (1,), (5, 7), (CHUNK_BYTES // 2 + 3,)]]
    with Bundle(write_bundle(tmp_path / "b.h5", [holding("a", *tensors)])) as bundle:
        for actual, expected in zip(inputs_of(bundle, 0), tensors, strict=True):
            assert same_bits(actual, expected)


def test_bfloat16_is_stored_as_its_own_bits():
    assert to_blob(torch.tensor([1, -2.5, 2.0**100], dtype=torch.bfloat16)).tolist() == [0x3F80, 0xC020, 0x7180]


@given(st.sampled_from([1, 2, 4, 8]), st.integers(0, 5000), st.integers(0, 99))
def test_a_chunk_decodes_to_what_was_encoded(width, count, seed):
    elements = np.random.default_rng(seed).integers(0, 256, count * width, np.uint8).view(f"<u{width}")
    decoded = np.empty_like(elements)
    decode_chunk(encode_chunk(elements), decoded)
    assert decoded.tobytes() == elements.tobytes()


def test_strides_offsets_and_aliasing_survive(tmp_path):
    base = torch.arange(20.0)
    with Bundle(
        write_bundle(tmp_path / "b.h5", [holding("a", base[2:8], base.as_strided((2, 3), (1, 4), 5))])
    ) as bundle:
        first, second = inputs_of(bundle, 0)
    assert (first.storage_offset(), second.stride(), second.tolist()) == (2, (1, 4), [[5, 9, 13], [6, 10, 14]])
    first[3] = -1
    assert second[0, 0] == -1


def test_cases_on_many_pages_are_read_in_any_order(tmp_path):
    count = 2 * CASES_PER_PAGE + 1
    path = write_bundle(tmp_path / "b.h5", (holding(f"c{n}", torch.full((3000,), n)) for n in range(count)))
    with Bundle(path) as bundle:
        assert [entry.id for entry in bundle.entries()] == [f"c{n}" for n in range(count)]
        for number in (count - 1, 0, CASES_PER_PAGE, 77):
            assert inputs_of(bundle, number)[0].unique().tolist() == [number]


def test_equal_buffers_are_stored_once(tmp_path):
    noise = random_bits("int32", (200_000,))
    one = write_bundle(tmp_path / "one.h5", [holding("a", noise)])
    five = write_bundle(tmp_path / "five.h5", [holding(name, noise.clone()) for name in "abcde"])
    assert five.stat().st_size < one.stat().st_size + 1000


def test_stock_h5py_reads_the_data(tmp_path):
    values = torch.linspace(-3, 3, 300_000)
    with h5py.File(write_bundle(tmp_path / "b.h5", [holding("a", values)])) as file:
        assert np.array_equal(file["data4"][:300_000].view(np.float32), values.numpy())


def test_a_failed_write_leaves_the_old_bundle_and_no_litter(tmp_path):
    path = write_bundle(tmp_path / "b.h5", [holding("old", torch.ones(3))])
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), BundleWriter.create(path, Manifest()) as writer:
        writer.add(holding("new", torch.ones(3)))
        raise KeyboardInterrupt
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_verify_names_the_case_that_a_flipped_bit_has_cost(tmp_path):
    large = random_bits("int16", (CHUNK_BYTES,))
    path = write_bundle(tmp_path / "b.h5", [holding("hurt", large), holding("sound", torch.ones(3))])
    assert golden("verify", path).exit_code == 0
    with h5py.File(path) as file:
        middle = file["data2"].id.get_chunk_info(1).byte_offset + 1000
    content = bytearray(path.read_bytes())
    content[middle] ^= 4
    path.write_bytes(content)
    outcome = golden("verify", path)
    assert (outcome.exit_code, outcome.stdout) == (2, "damaged: hurt\n")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"views": (View((5,), buffer=0),)}, "outside its buffer"),
        ({"views": (View((2,), (4,), buffer=0),)}, "outside its buffer"),
        ({"views": (View((2,), (-1,), 3, buffer=0),)}, "stride is out of range"),
        ({"views": (View((1,), None, -1, buffer=0),)}, "outside its buffer"),
        ({"views": (View((1 << 40,), (0,), buffer=0),)}, "too many elements"),
        ({"views": (View((4,), buffer=-1),)}, "names no buffer"),
        ({"buffers": (Buffer("float32", 5, 0),)}, "does not match its stored bytes"),
        ({"buffers": (Buffer("float32", 1 << 50),)}, "too long"),
        ({"buffers": (Buffer("load", 4),)}, "unknown dtype"),
        ({"steps": (Step("torch.clone", (Items((Input(1),)),)),)}, "names no view"),
        ({"steps": (Step("torch.clone", (Output(0),)),)}, "names no result"),
    ],
)
def test_an_inconsistent_case_is_refused(tmp_path, change, complaint):
    sound = Program((Buffer("float32", 4, 0),), (View((4,), buffer=0),), ())
    case = Case("a", "torch.clone", (msgspec.structs.replace(sound, **change),))
    path = write_bundle(tmp_path / "b.h5", [Recording(case, [to_blob(torch.ones(4))])])
    with Bundle(path) as bundle, pytest.raises(BundleError, match=complaint):
        bundle.read(0)
