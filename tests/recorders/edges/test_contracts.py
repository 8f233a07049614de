"""Derived and shrunk cases keep to what a suite or a program says about its kernel."""

import pytest
import torch
from msgspec.structs import replace

from goldenstore.bundle import Bundle
from goldenstore.bundle.validation import validate
from goldenstore.errors import SourceError, UsageError
from goldenstore.model.edge_families import families_of
from goldenstore.recorders.edges import derive
from goldenstore.recorders.sources.suites.drafting import draft_case
from goldenstore.recorders.sources.suites.grammar import read_suite
from goldenstore.recorders.sources.suites.kernels import suite_kernels
from goldenstore.recorders.sources.suites.live_contract import contract_of_call
from goldenstore.triage.shrink.reference import Reference
from goldenstore.triage.shrink.search import Search
from tests.recorders.edges.test_edges import inputs, label, shapes
from tests.recorders.edges.test_reach import normal, parent_and_edges
from tests.support import record_source, replay_case, write, write_bundle

# This reference accepts any sizes and any indices, so only the contract can keep the cases valid.
LENIENT = "def total(first, *others):\n    return first * 2\n"


@pytest.fixture
def suite(tmp_path):
    write(tmp_path / "lenient.py", LENIENT)
    return lambda keys: write(
        tmp_path / "s.yaml", f"op: mine.total\nreference: lenient.py:total\ncases: [{{name: p, {keys}}}]"
    )


def derived_from(path):
    drafts = list(derive(draft_case(read_suite(path)[0], 0), 0))
    for draft in drafts:
        validate(draft.case, [blob.nbytes for blob in draft.blobs])
    return drafts


def floats(shape):
    return f"{{shape: {shape}, normal: [0, 1]}}"


NAMED = (
    "dims: {b: {size: 3, min: 1, max: 40}, d: {size: 16, multiple_of: 8}},"
    f"args: [{floats('[$b, $d]')}, {floats('[$b+1, $d/2]')}, $b*$d]"
)


def test_a_name_changes_everywhere_at_once_and_within_its_limits(suite):
    seen = set()
    for draft in derived_from(suite(NAMED)):
        (b, d), second = shapes(draft)
        assert 1 <= b <= 40 and d % 8 == 0
        assert (second, draft.case.programs[0].steps[0].args[2]) == ((b + 1, d // 2), b * d)
        seen.add((b, d))
    assert {(1, 16), (17, 16), (40, 16), (3, 24), (3, 0), (2, 8200)} <= seen


def test_a_name_at_its_max_still_varies(suite):
    drafts = derived_from(suite(f"dims: {{b: {{size: 40, max: 40}}}}, args: [{floats('[$b]')}]"))
    assert (17,) in [shapes(draft)[0] for draft in drafts]


def test_a_large_max_is_reached_and_not_passed(suite):
    drafts = derived_from(suite(f"dims: {{b: {{size: 2, max: 20000}}}}, args: [{floats('[$b]')}]"))
    assert max(shapes(draft)[0] for draft in drafts) == (20000,)


@pytest.mark.parametrize(("matrix", "shape"), [("n: [4]", "[$n]"), ("s: [{k: 4}]", "[$s.k]"), ("s: [[4]]", "$s")])
def test_sizes_written_with_one_matrix_variable_are_tied(suite, matrix, shape):
    path = suite(
        f"matrix: {{{matrix}}}, edges: {{skip: long}}, args: [{floats(shape)}, {floats(shape)}, {floats([4])}]"
    )
    found = [shapes(draft) for draft in derived_from(path)]
    assert all(first == second for first, second, _ in found)
    assert [(17,), (17,), (4,)] in found and [(4,), (4,), (17,)] in found


def test_skipped_families_are_left_out_and_no_others(suite):
    def labels(edges):
        return {label(draft): draft for draft in derived_from(suite(f"edges: {edges}, args: [{floats([4, 8])}]"))}

    every, rest = labels("true"), labels("{skip: [empty, Layouts, non_finite]}")
    assert set(rest) == {name for name in every if not families_of(name) & {"empty", "layouts", "non-finite"}}
    for draft in rest.values():
        (x,) = inputs(draft)
        assert x.numel() and x.is_contiguous() and x.isfinite().all()


def test_index_tensors_stay_valid(suite):
    rules = [
        "{shape: [$t], indices: {below: $pool, distinct: true, padding: -1}}",
        "{shape: [$b], dtype: int32, lengths: {sum: $t}}",
        "{shape: [$b+1], lengths: {sum: $t, min: 0, as: offsets}}",
        "{shape: [$b, $pages], indices: {below: $pool, distinct: true}}",
        "{shape: [$b], lengths: {max: $pages*16}}",
    ]
    dims = "dims: {t: 6, b: {size: 3, min: 1}, pool: 9, pages: {size: 2, min: 1}}, edges: {skip: long}"
    drafts = derived_from(suite(f"{dims}, args: [{floats('[$t]')}, {floats('[$pool]')}, {', '.join(rules)}]"))
    for draft in drafts:
        x, pool, slots, lengths, offsets, table, contexts = inputs(draft)
        for indices in (slots[slots != -1], table.flatten()):
            assert len(indices.unique()) == len(indices) and ((indices >= 0) & (indices < len(pool))).all()
        assert lengths.sum() == len(x) and (lengths >= 1).all()
        assert (offsets[0], offsets[-1]) == (0, len(x)) and (offsets.diff() >= 0).all()
        assert ((contexts >= 1) & (contexts <= table.shape[1] * 16)).all()
    assert {"input.0.dim0=33", "input.2=padding", "input.3=uneven"} <= set(map(label, drafts))


def test_shrinking_keeps_to_the_contract_that_the_bundle_stores(suite, tmp_path):
    keys = NAMED.replace("size: 3, min: 1", "size: 30, min: 2, multiple_of: 2").replace("size: 16", "size: 64, min: 8")
    with Bundle(write_bundle(tmp_path / "b.h5", record_source(suite(keys)))) as bundle:
        case, blobs = recording = bundle.read(0)
        recording = recording._replace(blobs=list(blobs))

    def replay(candidate):
        validate(candidate.case, [blob.nbytes for blob in candidate.blobs])
        return replay_case(candidate, lambda x, *others: x * 3)

    reference = Reference(recording, {case.op: lambda x, *others: x * 2})
    search = Search(recording, replay(recording), replay, reference.ask)
    search.run()
    assert shapes(search.smallest) == [(2, 8), (3, 4)]

    lying = replace(case.contract, shapes={"args.0": ("$b", "$unknown")})
    with pytest.raises(ValueError, match="contract"):
        validate(replace(case, contract=lying), [blob.nbytes for blob in recording.blobs])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("dims: {b: {size: 3, min: 4}}", "breaks its own limits"),
        ("dims: {b: {min: 4}}", "needs a 'size'"),
        ("dims: {b: {size: 3, multiple_of: 0}}", "from 1 up"),
        ("dims: {b: {size: 3, maximum: 4}}", "unknown key 'maximum'"),
        ("dims: {b: 3}, matrix: {b: [1]}", "both in 'dims' and in 'matrix'"),
        (f"dims: {{b: 3}}, args: [{floats('[$b/2]')}]", "does not come to a whole number"),
        (f"dims: {{b: 3}}, args: [{floats('[$b*$c]')}]", r"\$c is not in 'dims'"),
        ("edges: {skip: [layout]}", "did you mean 'layouts'"),
        ("edges: [empty]", "a mapping, such as"),
        ("upstream: {overwritten: true}", "add 'grad: true'"),
        ("args: [{shape: [5], indices: {below: 4, distinct: true}}]", "has such indices within 4"),
        ("args: [{shape: [5], dtype: int8, indices: {below: 400}}]", "no int8 tensor"),
        ("args: [{shape: [5], dtype: float16, lengths: {sum: 9}}]", "not float16"),
        ("args: [{shape: [5], lengths: {min: 1}}]", "takes 'sum' or 'max'"),
        ("kernel: kernels.py", "FILE.py:FUNC"),
    ],
)
def test_a_mistake_in_a_contract_is_named_with_its_line(suite, keys, message):
    with pytest.raises(SourceError, match=f"line 3: .*{message}"):
        read_suite(suite(keys))


def test_stated_values_must_keep_their_own_rule(suite):
    (result,) = record_source(suite("args: [{values: [1, 1], indices: {below: 4, distinct: true}}]"))
    assert result.status == "error" and "break its own" in result.reason


def test_a_suite_names_kernels_without_loading_or_storing_them(tmp_path):
    cases = f"[{{name: a, args: [{floats([2])}]}}, {{name: b, op: torch.abs, args: [{floats([2])}]}}]"
    path = write(tmp_path / "s.yaml", f"op: torch.neg\nkernel: absent.py:negate\ncases: {cases}")
    assert suite_kernels(path) == {"torch.neg": f"{tmp_path / 'absent.py'}:negate"}
    assert "absent" not in repr([recording.case for recording in record_source(path)])
    assert suite_kernels(write(path, f"op: torch.neg\nkernel: k:Negate.apply\ncases: {cases}")) == {
        "torch.neg": "k:Negate.apply"
    }
    with pytest.raises(SourceError, match="another kernel"):
        suite_kernels(write(path, "op: torch.neg\ncases: [{name: a, kernel: 'k.py:f'}, {name: b, kernel: 'k.py:g'}]"))


def test_a_contract_on_live_tensors_takes_its_sizes_from_them():
    args = (normal(3, 16), normal(16), 16)
    written = {"dims": {"d": {"multiple_of": 8}}, "args": [[None, "$d"], ["$d"], "$d"], "edges": {"skip": ["long"]}}
    _, derived = parent_and_edges(lambda x, *others: x * 2, *args, contract=contract_of_call(written, args))
    assert {shapes(draft)[0][1] for draft in derived.values()} == {0, 8, 16, 24, 40, 72, 96, 128, 264}
    assert all(shapes(draft)[0][1:] == shapes(draft)[1] for draft in derived.values())
    assert contract_of_call({"edges": True}, args) is None


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"dims": {"d": {}}, "args": [["$d", "$d"]]}, "has 16 in its place"),
        ({"dims": {"d": {"max": 8}}, "args": [[None, "$d"]]}, "breaks its own limits"),
        ({"args": [["$b"]]}, "does not fit"),
        ({"args": [None, None, None]}, "does not fit"),
        ({"args": [None, {"indices": {"below": 2}}]}, "break this rule"),
        ({"dims": {"d": 4}}, r"uses \$d"),
        ({"dim": {}}, "did you mean 'dims'"),
    ],
)
def test_a_contract_that_does_not_fit_the_call_is_refused(written, message):
    with pytest.raises(UsageError, match=message):
        contract_of_call(written, (normal(3, 16), torch.arange(3)))


def test_one_kind_of_case_can_be_left_out_of_its_family(suite):
    labels = set(map(label, derived_from(suite(f"edges: {{skip: [long, sliced, nan]}}, args: [{floats([4, 8])}]"))))
    assert {"input.0=padded", "input.0=inf"} <= labels and not {"input.0=sliced", "input.0=nan"} & labels


def test_a_tensor_stays_as_contiguous_as_it_is_declared(suite):
    declared = ", ".join(f"{{shape: [2, 3, 8], normal: [0, 1], contiguous: {x}}}" for x in ("true", "rows", "false"))
    found = [inputs(draft) for draft in derived_from(suite(f"edges: {{skip: [long, sizes]}}, args: [{declared}]"))]
    whole, rows, free = zip(*(tensors for tensors in found if all(x.numel() for x in tensors)), strict=True)
    assert all(x.is_contiguous() for x in whole) and any(x.storage_offset() for x in whole)
    assert all(x.stride(-1) == 1 for x in rows) and not all(x.is_contiguous() for x in rows)
    assert any(x.stride(-1) != 1 for x in free)


def test_a_tensor_stays_within_its_range_while_the_others_leave_it(suite):
    gate = "{shape: [8], dtype: bfloat16, uniform: [-0.3, -0.29], within: [-0.3, 0]}"
    drafts = derived_from(suite(f"args: [{floats([8])}, {gate}, {floats([8])}]"))
    assert all(((gates >= -0.301) & (gates <= 0)).all() for _, gates, _ in map(inputs, drafts))
    assert {"inputs=large", "input.2=nan", "input.0.dim0=8193,same-sign"} <= set(map(label, drafts))


@pytest.mark.parametrize("keys", ["within: [1, 0]", "within: 1", "within: [0, .nan]", "contiguous: columns"])
def test_a_bad_range_or_contiguity_is_refused(suite, keys):
    with pytest.raises(SourceError, match=f"'{keys.partition(':')[0]}' is"):
        read_suite(suite(f"args: [{{shape: [2], fill: 0, {keys}}}]"))


def test_a_live_tensor_must_keep_its_own_range():
    written = {"args": [{"within": [0, float("inf")], "contiguous": True}]}
    contract = contract_of_call(written, [torch.ones(2)])
    assert (contract.ranges["args.0"].least, contract.ranges["args.0"].greatest) == (0, None)
    assert contract.contiguous == {"args.0": "whole"}
    with pytest.raises(UsageError, match="outside this range"):
        contract_of_call(written, [-torch.ones(2)])


def test_the_nz_causal_bias_is_the_plain_one_in_tiles(suite):
    masks = "{shape: [4, 4], pattern: causal-bias}, {shape: [1, 2, 4, 2], pattern: causal-bias-nz}"
    plain, tiled = inputs(draft_case(read_suite(suite(f"args: [{masks}]"))[0], 0))
    assert torch.equal(torch.cat(list(tiled[0]), -1), plain)
    with pytest.raises(SourceError, match="needs a shape such as"):
        read_suite(suite("args: [{shape: [4, 4], pattern: causal-bias-nz}]"))
