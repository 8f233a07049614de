"""Every built-in call against the schemas of the torch-npu wheel for each released CANN."""

import os
from pathlib import Path

import pytest

from goldenstore.model.case import Requirements
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.edges import derive
from goldenstore.recorders.sources.listing import builtin_files
from goldenstore.recorders.sources.suites.drafting import draft_case
from goldenstore.recorders.sources.suites.grammar import read_suite
from tests.stacks.wheels import Call, problems, read_wheel

RELEASES = {"2.7.1": "8.3.RC1", "2.9.0": "8.5.0", "2.9.0.post2": "9.0.0", "2.12.0": "9.1.0", "2.13.0": "9.2.0"}
"""The CANN of each wheel that the Makefile downloads, oldest first. The last wheel is newer than any released CANN."""


@pytest.fixture(scope="module")
def wheels():
    folder = os.environ.get("GOLDEN_NPU_WHEELS")
    if not folder:
        pytest.skip("needs the torch-npu wheels: `make test-stacks` downloads them")
    paths = {path.name.split("-")[1]: path for path in Path(folder).glob("torch_npu-*.whl")}
    return [read_wheel(paths[version], version, cann) for version, cann in RELEASES.items()]


def builtin_calls():
    for path in builtin_files().values():
        for spec in read_suite(path) if path.suffix == ".yaml" else ():
            keywords = {*spec.kwargs, *(["out"] if spec.form == "out" else [])}
            op = spec.op + "_" * (spec.form == "inplace")
            yield Call(spec.id, op, len(spec.args), tuple(keywords), spec.requires, bool(spec.grad))
            if spec.edges:
                yield from derived_calls(spec)


def derived_calls(spec):
    for draft in derive(draft_case(spec, seed=0), seed=0):
        assert isinstance(draft, Draft), draft
        case, step = draft.case, draft.case.programs[0].steps[0]
        yield Call(case.id, step.op, len(step.args), tuple(step.kwargs), case.requires, bool(spec.grad))


def test_each_built_in_call_fits_every_release_that_it_claims(wheels):
    calls = list(builtin_calls())
    assert sum(call.id.startswith("npu_rms_norm/edges") for call in calls) > 10
    assert [problem for call in calls for problem in problems(call, wheels)] == []
    assert [call.id for call in calls if not wheels[-1].admits(call.requires)] == []


@pytest.mark.parametrize(
    ("op", "positional", "keywords", "gradient", "first_good", "problem"),
    [
        ("torch_npu.npu_gelu_mul", 1, (), False, "8.5", "does not exist"),
        ("torch_npu.npu_mrope", 5, ("cache_mode",), False, "9.0", "has no argument cache_mode"),
        ("torch_npu.npu_rotary_mul", 5, (), False, "9.0", "takes fewer than 5 positional"),
        ("torch_npu.npu_quant_scatter", 4, (), False, "9.0", "default axis=0, and later -2"),
        ("torch_npu.npu_moe_gating_top_k", 2, (), True, "9.1", "has no derivative"),
        ("torch.mm", 2, ("out_dtype",), False, "9.1", "has no kernel for mm.dtype"),
    ],
)
def test_a_call_is_caught_unless_it_requires_the_release_that_first_took_it(
    wheels, op, positional, keywords, gradient, first_good, problem
):
    call = Call("planted", op, positional, keywords, Requirements(), gradient)
    found = list(problems(call, wheels))
    assert found
    assert all(problem in one for one in found), found
    assert not list(problems(call._replace(requires=Requirements(versions={"cann": first_good})), wheels))
