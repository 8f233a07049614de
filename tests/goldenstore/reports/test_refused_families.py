from goldenstore.model.result import Result
from goldenstore.reports.refused_families import refused_families


def results(parent="passed", **by_label):
    edges = [Result(f"s/p[n=1]/edge[input.0{label}]", "op", status, "") for label, status in by_label.items()]
    return [Result("s/p[n=1]", "op", parent, ""), *edges]


REFUSING = {".dim0=0": "error", ".dim1=0": "error", "=sliced": "error", ".dim0=1": "error", ".dim0=17": "passed"}


def test_only_a_family_that_is_refused_whole_is_offered():
    assert refused_families(results(**REFUSING)) == {"op": "edges: {skip: [empty, layouts]}"}


def test_wrong_values_and_a_broken_parent_are_no_refusal():
    assert refused_families(results(**{"=nan": "failed", ".dim0=0": "crashed"})) == {}
    assert refused_families(results("error", **REFUSING)) == {}
