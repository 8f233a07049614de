"""Derived cases catch the faults that their parent misses, and no honest kernel."""

import functools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from goldenstore.execution.operators import Collective
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import to_blob
from goldenstore.model.case import Case
from goldenstore.recorders.calibration.marks import computed_in_float32
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.edges import derive
from tests.support import golden, record_source, record_suite, replay_case, write


def tensor(shape, dtype="float32", data="normal: [0, 1]"):
    return f"{{shape: {shape}, dtype: {dtype}, {data}}}"


HALF, TALL, SQUARE = (tensor(shape, "float16") for shape in ([16, 32], [32, 16], [16, 16]))
DIGITS, IDS = tensor([32], "int64", "uniform: [-9, 9]"), tensor([16], "int64", "uniform: [0, 64]")
PARENTS = {
    "add": f"op: torch.add, args: [{tensor([4, 32])}, {tensor([4, 32])}]",
    "add-out": f"op: torch.add, forms: [out], args: [{tensor([32])}, {tensor([32])}]",
    "add-int": f"op: torch.add, args: [{DIGITS}, {DIGITS}]",
    "addmm": f"op: torch.addmm, args: [{SQUARE}, {HALF}, {TALL}], kwargs: {{beta: 0}}",
    "embedding": f"op: torch.nn.functional.embedding, args: [{IDS}, {tensor([64, 16])}]",
    "hypot": f"op: torch.hypot, args: [{tensor([32])}, {tensor([32])}]",
    "layer_norm": f"op: torch.nn.functional.layer_norm, args: [{tensor([4, 32])}, [32]]",
    "mean": f"op: torch.mean, args: [{tensor([4, 16], 'float16', 'uniform: [0, 1]')}, -1]",
    "relu": f"op: torch.relu, args: [{tensor([2, 4, 2, 16], 'bfloat16')}]",
    "softmax": f"op: torch.softmax, grad: true, args: [{tensor([4, 32])}, -1]",
    "sum": f"op: torch.sum, args: [{tensor([4, 32], 'bfloat16')}, -1]",
    "where": f"op: torch.where, args: [{tensor([32], 'bool', 'uniform: [0, 2]')}, {tensor([32])}, {tensor([32])}]",
}  # fmt: skip


@functools.cache
def family(text):
    """A parent and its edge cases."""
    return record_suite(f"cases:\n  - {{name: p, edges: true, {PARENTS.get(text, text)}}}")


def label(recording):
    return recording.case.id.partition("/edge[")[2].removesuffix("]")


def inputs(recording):
    return place(recording.case.programs[0], recording.blobs).views


def shapes(recording):
    return [view.shape for view in recording.case.programs[0].views]


def in_blocks(x, dim, size=64):
    x, dim = (x.flatten(), 0) if isinstance(dim, tuple) else (torch.atleast_1d(x), dim)  # A tuple is all axes here.
    return sum((part.sum(dim) for part in x.float().split(size, dim)), x.float().narrow(dim, 0, 0).sum(dim))


def split_k_addmm(bias, left, right, beta):
    middle = left.shape[1] // 2
    product = left[:, :middle].float() @ right[:middle].float() + left[:, middle:].float() @ right[middle:].float()
    return (product + beta * bias if beta else product).half()


def two_pass_layer_norm(x, shape):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()


def softmax_from(peak):
    def softmax(x, dim):
        powers = (x - peak(x.detach(), dim)).exp() if x.numel() else x.exp()
        return powers / powers.sum(dim, keepdim=True)

    return softmax


HONEST = [
    ("add", lambda x, y: (x.double() + y.double()).float()),
    ("add-out", lambda x, y, out: out.copy_(y + x)),
    ("add-int", lambda x, y: x - (-y)),
    ("addmm", split_k_addmm),
    ("embedding", lambda ids, table: table[ids]),
    ("hypot", lambda x, y: (x.double().square() + y.double().square()).sqrt().float()),
    ("layer_norm", two_pass_layer_norm),
    ("mean", lambda x, dim: (in_blocks(x, dim) / in_blocks(torch.ones_like(x), dim)).half()),
    ("relu", lambda x: torch.where(x <= 0, 0, x)),
    ("softmax", softmax_from(lambda x, dim: x.amax(dim, keepdim=True))),
    ("sum", lambda x, dim: in_blocks(x, dim, 16).bfloat16()),
    ("where", lambda mask, x, y: torch.where(~mask, y, x)),
]


@pytest.mark.parametrize(("parent", "kernel"), HONEST, ids=[name for name, _ in HONEST])
def test_an_honest_kernel_passes_every_derived_case(parent, kernel):
    results = [replay_case(recording, kernel) for recording in family(parent)]
    assert [(result.id, result.reason) for result in results if result.status != "passed"] == []
    assert 15 < len(results) < 120


def without_tail(x, dim=-1):
    return x.narrow(dim, 0, x.shape[dim] // 16 * 16)


def as_dense(x):
    return x.as_strided(x.shape, torch.empty(x.shape).stride()) if 0 not in x.stride() else x


def from_start(x):
    return x.as_strided(x.shape, x.stride(), 0)


def flushed(x):
    return torch.where(x.abs() < torch.finfo(x.dtype).tiny, 0, x)


def narrow_accumulator(x, dim):
    total = x.new_zeros(x.shape[0])
    for part in x.split(32, dim):
        total = total + part.sum(dim)
    return total


def one_pass_layer_norm(x, shape):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) / (x.square().mean(-1, keepdim=True) - mean.square() + 1e-5).sqrt()


def fill_densely(x, y, out):
    as_dense(out).copy_(x + y)
    return out


FAULTS = {
    "tail of a sum": ("sum", lambda x, dim: without_tail(x).sum(dim), "dim1=17"),
    "tail of a product": ("addmm", lambda c, a, b, beta: without_tail(a) @ without_tail(b, 0), "input.1.dim1=17"),
    "empty input": ("mean", lambda x, dim: x.mean(dim) + 0 * x[0, 0], "dim0=0"),
    "strides of the second operand": ("add", lambda x, y: x + as_dense(y), "input.1=transposed"),
    "strides of out": ("add-out", fill_densely, "sliced"),
    "channels last": ("relu", lambda x: (as_dense(x) if x.stride(1) == 1 else x).relu(), "channels-last"),
    "strides of indices": ("embedding", lambda ids, table: table[as_dense(ids)], "sliced"),
    "offset": ("add", lambda x, y: from_start(x) + y, "offset"),
    "broadcasting": ("add", lambda x, y: x + F.pad(y, (0, max(x.shape[1] - y.shape[1], 0))), "broadcast"),
    "NaN from a bias times 0": ("addmm", lambda c, a, b, beta: a @ b + beta * c, "input.0=nan"),
    "NaN from the other branch": ("where", lambda mask, x, y: mask * x + ~mask * y, "=nan"),
    "NaN swallowed": ("relu", lambda x: torch.where(x > 0, x, 0), "input.0=nan"),
    "infinity clamped": ("add", lambda x, y: (x + y).clamp(-3e38, 3e38), "=inf"),
    "exp overflows": ("softmax", softmax_from(lambda x, dim: 0), "large"),
    "maximum starts at 0": ("softmax", softmax_from(lambda x, dim: x.amax(dim, True).clamp(min=0)), "shifted-down"),
    "squares overflow": ("hypot", lambda x, y: (x * x + y * y).sqrt(), "huge"),
    "sum overflows before the division": ("mean", lambda x, dim: x.sum(dim) / x.shape[dim], "large"),
    "variance cancels": ("layer_norm", one_pass_layer_norm, "shifted-up"),
    "subnormals flushed": ("add", lambda x, y: flushed(x + y), "inputs=subnormal"),
    "subnormal operands flushed": ("addmm", lambda c, a, b, beta: flushed(a) @ b, "input.1=subnormal"),
    "integers through float32": ("add-int", lambda x, y: (x.float() + y.float()).long(), "2^24"),
    "integers through float64": ("add-int", lambda x, y: (x.double() + y.double()).long(), "2^53"),
    "narrow accumulator": ("sum", narrow_accumulator, "same-sign"),
}  # fmt: skip


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_the_parent_misses_is_caught(fault):
    name, kernel, culprit = FAULTS[fault]
    parent, *derived = family(name)
    assert replay_case(parent, kernel).status == "passed"
    assert {replay_case(one, kernel).status for one in derived if culprit in label(one)} & {"failed", "error"}


def test_dimensions_that_are_equal_by_chance_vary_apart():
    square = tensor([3, 3])
    found = [shapes(one) for one in family(f"op: torch.addmm, args: [{square}, {square}, {square}]")]
    for rows, inner, columns in [(17, 3, 3), (3, 17, 3), (3, 3, 17), (3, 0, 3)]:
        assert [(rows, columns), (rows, inner), (inner, columns)] in found


def test_keys_and_values_stay_equally_long():
    found = [shapes(one) for one in derived_drafts(F.scaled_dot_product_attention, *[(1, 2, 8, 8)] * 3).values()]
    assert all(keys[2] == values[2] for _, keys, values in found)
    assert [(1, 2, 8, 8), (1, 2, 17, 8), (1, 2, 17, 8)] in found


def test_an_integer_argument_follows_its_axis():
    (case,) = (one.case for one in family("layer_norm") if label(one) == "input.0.dim1=17")
    assert case.programs[0].steps[0].args[1].items == (17,)


def test_a_scatter_never_gets_a_repeated_index():
    index = "{values: [5, 0, 7, 2]}"
    derived = family(f"op: torch.index_copy, args: [{tensor([32, 2])}, 0, {index}, {tensor([4, 2])}]")
    indices = [inputs(one)[1].tolist() for one in derived]
    assert all(len(set(index)) == len(index) for index in indices)
    assert 17 in map(len, indices)


def test_a_huge_parent_has_small_cases_in_its_own_distribution():
    data = "uniform: [5, 9]"
    text = f"cases: [{{name: p, op: torch.mm, args: [{tensor([512, 1024], data=data)}, {tensor([1024, 688])}]}}]"
    derived = record_suite(text, edges=True, patterns=("/edge[",))
    assert 30 < len(derived) < 120
    assert max(one.case.nbytes for one in derived) < 1 << 22
    (left, _), = (inputs(one) for one in derived if label(one) == "input.0.dim1=33")  # fmt: skip
    assert 5 <= left.min() < 5.5 and 8.5 < left.max() <= 9


def test_a_users_reference_with_sizes_in_a_ratio(tmp_path):
    write(tmp_path / "gate.py", "def gate(x, table):\n    return (x.unflatten(1, (2, len(table))) * table).sum(1)\n")
    args = f"[{tensor([4, 64])}, {tensor([32])}]"
    suite = write(tmp_path / "s.yaml", f"cases: [{{name: p, op: mylib.gate, reference: 'gate.py:gate', args: {args}}}]")
    assert [(4, 34), (17,)] in [shapes(one) for one in record_source(suite, edges=True)]


def test_ranks_keep_equal_shapes():
    def rank():
        builder = ProgramBuilder()
        builder.step("mylib.gather", [torch.randn(4, 8)])
        return builder.finish(blobs)

    blobs = []
    gather = Collective(lambda calls: [torch.cat([call.args[0] for call in calls])] * len(calls))
    draft = Draft(Case("p", "mylib.gather", (rank(), rank())), blobs, {"mylib.gather": gather})
    found = [[program.views[0].shape for program in one.case.programs] for one in derive(draft, 0)]
    assert [(17, 8), (17, 8)] in found
    assert all(first == second for first, second in found)


def test_cases_on_which_sound_kernels_differ_are_dropped():
    labels = set(map(label, family("softmax")))
    assert "input.0=-inf" in labels and "input.0=inf" not in labels
    product = family(
        f"op: torch.mul, args: [{tensor([8], 'int32', 'uniform: [1, 9]')}, {tensor([8], 'int32', 'uniform: [1, 9]')}]"
    )
    assert [label(one) for one in product if "2^" in label(one)] == ["input.0=beyond-2^24", "input.1=beyond-2^24"]
    cast = family(f"op: torch.Tensor.int, args: [{tensor([8], data='normal: [0, 9]')}]")
    assert all(math.isfinite(inputs(one)[0].sum()) for one in cast)


def test_ids_and_bytes_depend_only_on_the_parent_and_seed():
    def derived(seed):
        recordings = record_suite(f"cases: [{{name: p, {PARENTS['hypot']}}}]", seed, edges=True)
        return {one.case.id: to_blob(inputs(one)[0]).tobytes() for one in recordings}

    first, again, other = derived(1), derived(1), derived(2)
    assert first == again
    assert first["suite/p/edge[input.0.dim0=17]"] != other["suite/p/edge[input.0.dim0=17]"]
    assert len(first) == len(family("hypot"))


def test_the_command_selects_a_derived_case_and_says_when_there_is_none(tmp_path):
    cases = f"cases: [{{name: p, {PARENTS['hypot']}}}, {{name: q, op: torch.arange, args: [4]}}]"
    suite, bundle = write(tmp_path / "s.yaml", cases), tmp_path / "b.h5"
    printed = golden(
        "record", suite, "--edges", "-k", "s/p/edge[input.0.dim0=1]", "-k", "s/q/edge", "-o", bundle
    ).output
    assert "1 recorded, 1 skipped" in printed and "no edge case could be derived" in printed


def test_an_id_calls_its_operand_what_export_calls_it(tmp_path):
    suite, bundle = write(tmp_path / "s.yaml", f"cases: [{{name: p, {PARENTS['add']}}}]"), tmp_path / "b.h5"
    golden("record", suite, "--edges", "-k", "s/p/edge[input.1=nan]", "-o", bundle)
    golden("export", bundle, "-o", tmp_path / "cases", "--format", "npy")
    with_nan = [file.stem for file in tmp_path.glob("cases/*/input.*.npy") if np.isnan(np.load(file)).any()]
    assert with_nan == ["input.1"]


def derived_drafts(reference, *shapes, dtype=torch.float16):
    """The cases derived from one call on normal data, by their labels."""
    builder, blobs, generator = ProgramBuilder(), [], torch.Generator().manual_seed(0)
    builder.step("mine", [torch.randn(shape, generator=generator).to(dtype) for shape in shapes], {})
    parent = Draft(Case("p", "mine", (builder.finish(blobs),)), blobs, {"mine": reference})
    return {label(draft): draft for draft in derive(parent, seed=0)}


def peak(draft):
    return max(float(x.abs().max()) for x in inputs(draft))


def test_no_derived_attention_case_has_scores_that_overflow():
    derived = derived_drafts(F.scaled_dot_product_attention, (1, 1, 4, 16), (1, 1, 8, 16), (1, 1, 8, 16))
    for name, draft in derived.items():
        query, key, _ = inputs(draft)
        if query.isfinite().all() and key.isfinite().all():
            assert (query.float() @ key.float().mT).half().isfinite().all(), name
    assert peak(derived["inputs=large"]) >= 20


def mean_square(x):
    return (x.float().square().mean(-1) + 1).rsqrt().to(x.dtype)


@pytest.mark.parametrize(
    ("reference", "dtype", "largest"),
    [
        (mean_square, torch.float16, 20),
        (mean_square, torch.bfloat16, 1000),
        (computed_in_float32(mean_square), torch.float16, 1000),
        (lambda x: F.layer_norm(x, x.shape[-1:]), torch.float16, 100),
        (torch.exp, torch.float16, 1000),
        (lambda x: 1 + 1 / (1 + x.exp()), torch.float16, 1000),
    ],
    ids=["float16 squares", "bfloat16 squares", "float32 stage", "variance", "the result overflows", "harmless"],
)
def test_values_are_as_large_as_the_intermediates_allow(reference, dtype, largest):
    assert peak(derived_drafts(reference, (2, 16), dtype=dtype)["input.0=large"]) == largest
