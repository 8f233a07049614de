from goldenstore.model.result import Report, Result
from goldenstore.reports.refused_families import refused_families
from goldenstore.reports.terminal import print_report


def results(parent="passed", **by_label):
    edges = [Result(f"s/p[n=1]/edge[input.0{label}]", "op", status, "") for label, status in by_label.items()]
    return [Result("s/p[n=1]", "op", parent, ""), *edges]


REFUSING = {".dim0=0": "error", ".dim1=0": "error", "=sliced": "error", ".dim0=1": "error", ".dim0=17": "passed"}


def test_only_a_family_that_is_refused_whole_is_offered():
    assert refused_families(results(**REFUSING)) == {"op": "edges: {skip: [empty, layouts]}"}


def test_wrong_values_and_a_broken_parent_are_no_refusal():
    assert refused_families(results(**{"=nan": "failed", ".dim0=0": "crashed"})) == {}
    assert refused_families(results("error", **REFUSING)) == {}


def test_the_summary_prints_the_line(capsys):
    print_report(Report("replay", results(**REFUSING)))
    assert "\n  edges: {skip: [empty, layouts]}\n" in capsys.readouterr().out


def test_the_summary_of_a_recording_lists_the_files_that_were_read(capsys):
    print_report(Report("record", [Result("s/p", "op", "recorded", "", notes={"files": "in/x.bin, y.npy"})]))
    assert "Tensor files read:\n  in/x.bin\n  y.npy\n" in capsys.readouterr().out
