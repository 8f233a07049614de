"""Edge cases reach the calls that a parent does not state: other axes, modes and ties, and things left out."""

import pytest
import torch
import torch.nn.functional as F

from goldenstore.bundle.validation import validate
from goldenstore.model.contract import Contract
from goldenstore.model.edge_families import families_of
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.edges import derive
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.suites.drafting import draft_case
from goldenstore.recorders.sources.suites.grammar import read_suite
from tests.recorders.edges.test_edges import PARENTS, family, inputs, label, shapes, tensor
from tests.recorders.edges.test_reach import normal, parent_and_edges
from tests.support import replay_case, write

SHORT = "dims: {{n: {{size: 8, max: 40}}}}, op: torch.nn.functional.{}, grad: true, args: {}"
ROWS = tensor("[$n, 8]")
OUT = "kwargs: {out: {shape: [$n]}}"
CASES = {
    **PARENTS,
    "affine": SHORT.format("linear", f"[{ROWS}, {tensor([4, 8])}, {tensor([4])}]"),
    "loss": SHORT.format("cross_entropy", f"[{ROWS}, {{shape: [$n], indices: {{below: 8, padding: -100}}}}]")
    + ", kwargs: {reduction: sum, ignore_index: -100}",
    "gather": SHORT.format("embedding", f"[{{shape: [3], indices: {{below: $n}}, values: [1, 5, 2]}}, {ROWS}]"),
    "argmax": f"op: torch.argmax, args: [{tensor([4, 32])}, 1]",
    "amax": f"op: torch.amax, args: [{tensor([4, 32])}, 1]",
    "running-least": f"op: torch.cummin, dims: {{n: {{size: 8, max: 40}}}}, args: [{tensor('[$n, $n]')}, 1]",
    "half-loss": "op: torch.nn.functional.cross_entropy, dims: {n: {size: 8, max: 300}, c: {size: 9, max: 20}}, "
    f"args: [{tensor('[$n, $c]', 'float16')}, {{shape: [$n], indices: {{below: $c}}}}]",
    "amax-int": f"op: torch.amax, args: [{tensor([32], 'int32', 'uniform: [-9, 9]')}, 0]",
    "any": f"op: torch.any, args: [{tensor([32], 'bool', 'uniform: [0, 2]')}]",
    "at-least": f"op: torch.ge, args: [{tensor([32])}, {tensor([32])}]",
    "scaled": PARENTS["addmm"].replace("beta: 0", "beta: 0.5"),
}


def derived(name):
    return family(name if name in PARENTS else CASES[name])


def backward_of(function, backward):
    """The function with its gradients passed through `backward(needs, upstream, gradients)`."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(context, *args):
            context.args = [x.detach().requires_grad_(x.is_floating_point()) if torch.is_tensor(x) else x for x in args]
            with torch.enable_grad():
                context.result = function(*context.args)
            return context.result.detach()

        @staticmethod
        def backward(context, upstream):
            def gradient(x):
                wanted = torch.is_tensor(x) and x.requires_grad
                return torch.autograd.grad(context.result, x, upstream, retain_graph=True)[0] if wanted else None

            return tuple(backward(context.needs_input_grad, upstream, [gradient(x) for x in context.args]))

    return Custom.apply


def only_if_first_needs(needs, upstream, gradients):
    return gradients if needs[0] else [None] * len(gradients)


def only_if_dense(needs, upstream, gradients):
    return gradients if any(upstream.stride()) else [None] * len(gradients)


def summed_loss(logits, target, reduction, ignore_index):
    return F.cross_entropy(logits, target, reduction="sum", ignore_index=ignore_index)


def negative_marker_loss(logits, target, reduction, ignore_index):
    return F.cross_entropy(logits, target, reduction=reduction)


def rescaled_loss(logits, target, **options):
    kept = (target != options["ignore_index"]).sum()
    return F.cross_entropy(logits, target, **options) * kept / kept


def unit_short_cut(logits, target, **options):
    def backward(needs, upstream, gradients):
        return [None, None] if upstream == 1 else gradients

    return backward_of(lambda *args: F.cross_entropy(*args, **options), backward)(logits, target)


def one_writer_wins(ids, table):
    def backward(needs, upstream, gradients):
        return None, torch.zeros_like(table).index_put((ids,), upstream)

    return backward_of(F.embedding, backward)(ids, table)


def one_row_stride(x):
    rows = x.as_strided((x.numel() // x.shape[-1], x.shape[-1]), (x.stride(-2), 1)) if x.stride(-1) == 1 else x
    return rows.reshape(x.shape).relu()


def stride_missing_between_tiles(x, dim):
    tiles = range(0, x.shape[1], 1024)
    return sum(x.as_strided(x[:, at : at + 1024].shape, x.stride(), at).float().sum(dim) for at in tiles).to(x.dtype)


def mode_forgotten_for_many_rows(logits, target, reduction, ignore_index):
    return F.cross_entropy(logits, target, reduction=reduction if len(target) < 32 else "sum")


def nan_lost_among_many_rows(x, dim):
    return (x if len(x) < 17 else x.nan_to_num()).cummin(dim)


def summed_in_float16(logits, target):
    return F.cross_entropy(logits.float(), target, reduction="sum").half() / len(target)


def lost_among_many(ids, table):
    return table[ids] * (min(len(ids), len(table)) <= 1024)


def unmasked_path(x, dim):
    return x[:, :-1].sum(dim) if x.shape[1] % 1024 == 0 else x.sum(dim)


FAULTS = {
    "three axes": ("sum", lambda x, dim: x.sum(1), "input.0=more-axes"),
    "one axis": ("sum", lambda x, dim: x.sum(1), "input.0=fewer-axes"),
    "a second operand of no axes": ("add", lambda x, y: x + y.view(x.shape), "input.1=no-axes"),
    "an axis counted from the end": ("amax", lambda x, dim: x.amax(max(dim, 0)), "args.1=-1"),
    "an empty list of axes": ("sum", lambda x, dim: x if dim == () else x.sum(dim), "axes=empty-list"),
    "int64 cut to int32": ("amax-int", lambda x, dim: x.int().amax(dim).to(x.dtype), "input.0=int64,beyond-2^53"),
    "leading axes taken as one": ("relu", one_row_stride, "input.0=cropped"),
    "leading axes in another order": ("relu", one_row_stride, "input.0=permuted"),
    "a length that the tile divides": ("sum", unmasked_path, "input.0.dim0=32,input.0.dim1=4096"),
    "strides in a long row": ("sum", stride_missing_between_tiles, "input.0.dim1=8193,input.0=sliced"),
    "one long row": ("sum", lambda x, dim: x[:, : 1024 * len(x)].sum(dim), "input.0.dim0=1,input.0.dim1=32769"),
    "a mode with many rows": ("loss", mode_forgotten_for_many_rows, "sizes=wide,kwargs.reduction=mean"),
    "NaN among many rows": ("running-least", nan_lost_among_many_rows, "sizes=medium,input.0=nan"),
    "many indices into many rows": ("embedding", lost_among_many, "input.0.dim0=1031,input.1.dim0=1031"),
    "equal operands": ("at-least", lambda x, y: x > y, "inputs=ties"),
    "a row of -inf": ("amax", lambda x, dim: x.amax(dim).clamp(min=-3e38), "input.0=inf-row"),
    "an integer maximum from 0": ("amax-int", lambda x, dim: x.amax(dim).clamp(min=0), "input.0=negative"),
    "a sentinel": ("amax-int", lambda x, dim: x[x != 2**31 - 1].amax(dim), "input.0=limits"),
    "the last flag": ("any", lambda x: x[:8192].any(), "input.0.dim0=8193,input.0=late-true"),
    "a bias times 0": ("scaled", lambda c, a, b, beta: a @ b + beta * c, "kwargs.beta=0.0,input.0=nan"),
    "no bias": ("affine", lambda x, w, b: x @ w.T + b, "input.2=omitted"),
    "a frozen input": ("affine", backward_of(F.linear, only_if_first_needs), "input.0=frozen"),
    "no backward": ("affine", lambda x, w, b: F.linear(x, w, b) * x.requires_grad, "all=frozen"),
    "the gradient of a sum": ("affine", backward_of(F.linear, only_if_dense), "input.3=expanded"),
    "another reduction": ("loss", summed_loss, "kwargs.reduction=none"),
    "a class that is ignored": ("loss", negative_marker_loss, "kwargs.ignore_index="),
    "every target ignored": ("loss", rescaled_loss, "input.1=all-padding"),
    "a gradient of 1": ("loss", unit_short_cut, "input.2=unit"),
    "a repeated index": ("gather", one_writer_wins, "input.0=repeated"),
}  # fmt: skip


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_the_parent_misses_is_caught(fault):
    name, kernel, culprit = FAULTS[fault]
    parent, *edges = derived(name)
    edge = next(one for one in edges if label(one).startswith(culprit))
    assert [replay_case(parent, kernel).status, replay_case(edge).status] == ["passed", "passed"]
    assert replay_case(edge, kernel).status in ("failed", "error")


def test_many_large_terms_overflow_a_float16_sum_but_not_their_mean():
    parent, *edges = derived("half-loss")
    (edge,) = (one for one in edges if label(one) == "sizes=wide,input.0=large")
    assert replay_case(edge, lambda logits, target: F.cross_entropy(logits.float(), target).half()).status == "passed"
    assert [replay_case(one, summed_in_float16).status for one in (parent, edge)] == ["passed", "failed"]


def test_equal_peaks_lie_in_different_tiles():
    (edge,) = (one for one in derived("argmax") if "tied-peaks" in label(one))
    (x,) = inputs(edge)
    assert (x == x.amax(1, keepdim=True))[0].nonzero().flatten().tolist() == [6553, 32768]


@pytest.mark.parametrize("name", ["affine", "loss"])
def test_every_case_is_valid_and_in_a_family(name):
    for edge in derived(name)[1:]:
        validate(edge.case, [blob.nbytes for blob in edge.blobs])
        assert families_of(label(edge))


def test_what_is_left_out_is_not_stored():
    found = {label(one): shapes(one) for one in derived("affine")}
    assert found["input.2=omitted"] == [(8, 8), (4, 8), (8, 4)]
    assert found["all=frozen"] == [(8, 8), (4, 8), (4,)]


def test_a_users_reference_gets_none_only_where_that_is_its_default():
    def norm(x, weight, bias=None):
        return F.layer_norm(x, x.shape, weight, bias)

    labels = parent_and_edges(norm, normal(8), normal(8), normal(8))[1]
    assert [name for name in labels if "omitted" in name or "axes" in name] == ["input.2=omitted"]


def test_an_operator_that_requires_out_has_it_sized_with_its_operands(monkeypatch):
    def double(x, *, out):
        assert out.shape == x.shape
        out.copy_(x * 2)

    monkeypatch.setitem(all_references(), "torch_npu.double", double)
    edges = family(f"op: torch_npu.double, dims: {{n: {{size: 8, max: 40}}}}, args: [{tensor('[$n]')}], {OUT}")
    assert [(17,), (17,)] in map(shapes, edges)
    assert {replay_case(edge, double).status for edge in edges} == {"passed"}


def test_an_operand_that_must_be_transposed_stays_so():
    def scaled(x, weight):
        assert weight.mT.is_contiguous() and x.shape == weight.shape
        return x * weight

    edges = parent_and_edges(scaled, normal(3, 8), normal(8, 3).T, contract=Contract(skip=("long",)))[1]
    assert {"input.0.dim1=17", "input.1=nan", "input.0=sliced"} <= set(edges)
    assert all(inputs(edge)[1].mT.is_contiguous() for edge in edges.values())


@pytest.mark.parametrize(("formula", "has_kink"), [("(x - y).abs()", True), ("(x - y).square()", False)])
def test_zeros_and_ties_keep_off_the_kinks_of_a_users_gradient(tmp_path, formula, has_kink):
    write(tmp_path / "loss.py", f"def loss(x, y):\n    return {formula}\n")
    case = f"{{name: p, op: my.loss, reference: 'loss.py:loss', grad: true, args: [{tensor([32])}, {tensor([32])}]}}"
    (spec,) = read_suite(write(tmp_path / "s.yaml", f"edges: {{skip: [long, sizes]}}\ncases: [{case}]"))
    labels = set(map(label, derive(draft_case(spec, 0), 0)))
    assert labels & {"inputs=signed-zeros", "inputs=ties"} == (
        set() if has_kink else {"inputs=signed-zeros", "inputs=ties"}
    )


@pytest.mark.parametrize("epsilon", [0, 1e-6])
def test_a_users_reference_gets_a_row_of_zeros_only_if_it_has_an_answer(epsilon):
    def normalised(x):
        return x / (x.square().sum(-1, keepdim=True) + epsilon).sqrt()

    edges = parent_and_edges(normalised, normal(3, 8), contract=Contract(skip=("long", "sizes")))[1]
    assert ("input.0=zero-row" in edges) == bool(epsilon)


@pytest.mark.parametrize("plain", ["y, None", "y"])
def test_a_flag_for_a_further_result_is_switched_off_in_several_layouts(tmp_path, plain):
    body = f"    y = x * (x if b is None else b)\n    return (y, x.sum(0)) if with_state else ({plain})"
    write(tmp_path / "f.py", f"def f(x, with_state, b=None):\n{body}")
    case = f"{{name: p, op: my.f, reference: 'f.py:f', grad: true, args: [{tensor([4, 8])}, true, {tensor([8])}]}}"
    (spec,) = read_suite(write(tmp_path / "s.yaml", f"edges: {{skip: [long, sizes]}}\ncases: [{case}]"))
    edges = {label(edge): edge for edge in derive(draft_case(spec, 0), 0)}
    edge = record_draft(edges["args.1=false,input.1=omitted,inputs=transposed"])
    assert [x.stride() for x in inputs(edge)] == [(1, 4), (1, 4)] and edge.case.tags == ("edge",)
    assert replay_case(edge, edges["args.1=false"].references["my.f"]).status == "passed"
