"""A case is reused only when all that it depends on is known and unchanged."""

import json
import os
from dataclasses import replace

import pytest
import torch

from goldenstore.bundle import Bundle
from goldenstore.cluster import recording as on_ray
from goldenstore.errors import ClusterError
from goldenstore.execution.tensors import load
from goldenstore.recorders.drafting.draft import Plan, SourceOptions
from goldenstore.recorders.pipeline import reuse
from goldenstore.recorders.pipeline.job_recording import Job
from goldenstore.recorders.pipeline.jobs import Recorder, record_here
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.recording import record
from goldenstore.recorders.sources import listing as sources
from tests.support import golden, write

PLAIN = "cases: [{name: n, op: torch.neg, matrix: {size: [1, 2]}, args: [{shape: [$size], fill: 1}]}]"
MIXED = """
    cases:
      - {name: own, op: my.scale, reference: own.py:scale, args: [{shape: [1], fill: 1}]}
      - {name: stock, op: torch.ones, args: [[1]]}
"""
OWN = """
    import pathlib, torch
    from helpers import factor

    torch.set_default_dtype(torch.float64)

    def scale(x):
        return x * factor.VALUE * int(pathlib.Path(__file__).with_name("data.txt").read_text())
"""
ROW = (
    "CaseNum|CaseName|OpName|OpParam|InNum|InDType|InFormat|InShape|OutNum|OutDType|OutFormat|OutShape|InTensorFile\n"
    '1|neg|ElewiseOperation|{"elewiseType": 5}|1|float16|nd|2|1|float16|nd|2|x.bin\n'
)


def expected_values(path):
    with Bundle(path) as bundle:
        recordings = [bundle.read(number) for number, _ in enumerate(bundle.entries())]
        return [load(next(iter(one.case.programs[0].values())).expected, one.blobs).tolist() for one in recordings]


def edit_unnoticeably(path, content):
    """Leaves the file's size and time as they were."""
    before = path.stat()
    path.write_bytes(content)
    assert path.stat().st_size == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def interrupted(source, target, options):
    """Records every case into the journal, and stops before the bundle is written."""

    def run_and_stop(jobs, recorder):
        yield from record_here(jobs, recorder)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record([str(source)], target, options, run=run_and_stop)


def test_a_reference_is_run_again_and_leaves_the_other_cases_reusable(tmp_path):
    (tmp_path / "helpers").mkdir()
    helper, data = write(tmp_path / "helpers/factor.py", "VALUE = 2"), write(tmp_path / "data.txt", "5")
    write(tmp_path / "own.py", OWN)
    suite, target = write(tmp_path / "s.yaml", MIXED), tmp_path / "b.h5"
    record([str(suite)], target, RecordOptions())
    edit_unnoticeably(helper, b"VALUE = 3")
    edit_unnoticeably(data, b"7")
    report = record([str(suite)], target, RecordOptions())
    assert expected_values(target) == [[21], [1]]
    assert ([case.reason for case in report.cases], report.reused) == (["", "unchanged"], 1)
    with Bundle(target) as bundle:  # The reference's change to torch has not reached the case that was reused.
        assert [value.dtype for value in bundle.read(1).case.programs[0].values()] == ["float32"]


def test_resume_sees_an_edit_to_an_imported_file(tmp_path):
    library = """
        import torch
        library = torch.library.Library("mine", "DEF")
        library.define("scale(Tensor x) -> Tensor")
        library.impl("scale", lambda x: x * 2, "CompositeImplicitAutograd")
    """
    module, target = write(tmp_path / "mine.py", library), tmp_path / "b.h5"
    suite = write(tmp_path / "s.yaml", "cases: [{name: n, op: torch.ops.mine.scale, args: [{shape: [1], fill: 1}]}]")
    options = RecordOptions(imports=(str(module),), resume=True)
    interrupted(suite, target, options)
    write(module, library.replace("x * 2", "x * 3"))
    assert record([str(suite)], target, options).reused == 0
    assert expected_values(target) == [[3]]


def test_resume_counts_what_it_keeps_and_fresh_keeps_nothing_of_another_kind_of_run(tmp_path):
    suite, target = write(tmp_path / "s.yaml", PLAIN), tmp_path / "b.h5"
    interrupted(suite, target, RecordOptions())
    with next(tmp_path.glob("b.h5.partial/*.journal")).open("ab") as journal:
        journal.write(b"half of a record that was being written")
    started = []

    def count_and_stop(jobs, recorder):
        started.extend(jobs)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record([str(suite)], target, RecordOptions(resume=True, fresh=True), run=count_and_stop)
    assert len(started) == 2
    assert record([str(suite)], target, RecordOptions(resume=True)).reused == 2
    assert expected_values(target) == [[-1], [-1, -1]]


def test_the_report_counts_the_old_cases_that_are_gone(tmp_path):
    suite, target = write(tmp_path / "s.yaml", PLAIN), tmp_path / "b.h5"
    golden("record", suite, "-o", target)
    report = json.loads(golden("record", suite, "-o", target, "-k", "size=2", "--json", "-").stdout)
    assert (report["reused"], report["dropped"]) == (1, 1)


def test_a_tensor_file_is_known_by_its_content(tmp_path):
    def content(value):
        return b"dtype=1\nformat=2\ndims=2\n$End=1\n" + torch.full([2], value).half().numpy().tobytes()

    def plan():
        return sources.list_plans([str(rows)], SourceOptions())[0]

    rows, tensor = write(tmp_path / "rows.csv", ROW), tmp_path / "x.bin"
    tensor.write_bytes(content(1))
    first = plan()
    os.utime(tensor, (0, 0))
    assert plan().recipe == first.recipe
    edit_unnoticeably(tensor, content(2))
    assert plan().recipe != first.recipe
    assert "changed while recording" in first.build()[0].reason


def test_test_files_installed_modules_and_plugins_have_no_recipe(tmp_path, monkeypatch):
    def recipes(source):
        return [reuse.recipe_of(plan, RecordOptions()) for plan in sources.list_plans([str(source)], SourceOptions())]

    plain = write(tmp_path / "s.yaml", PLAIN)
    assert all(recipes(plain))
    assert recipes(write(tmp_path / "test_a.py", "import torch_npu")) == [""]
    assert recipes(write(tmp_path / "t.yaml", f"reference: operator:neg\n{PLAIN}")) == ["", ""]
    with monkeypatch.context() as patch:
        patch.setattr(sources.SOURCES, "names", lambda: ["mine"])
        patch.setattr(sources.SOURCES, "load", lambda kind: lambda *_: [Plan("a", "torch.neg", list, recipe="same")])
        assert recipes("mine:a") == [""]
    monkeypatch.setattr(reuse, "has_reference_plugins", lambda: True)
    assert recipes(plain) == ["", ""]


def test_a_ray_node_with_other_code_gives_no_case_to_reuse(tmp_path, monkeypatch):
    (plan, _) = sources.list_plans([str(write(tmp_path / "s.yaml", PLAIN))], SourceOptions())
    node = (Recorder(RecordOptions(), tmp_path, tmp_path / "b.h5", []), on_ray.CodeCopy.of([]), on_ray._torch_release())
    jobs = [Job(0, replace(plan, verify=None), "recipe", None)]
    with pytest.raises(ClusterError, match="other code"):
        on_ray._record_on_node(*node, "another digest", jobs)
    recipes = []
    monkeypatch.setattr(on_ray, "has_reference_plugins", lambda: True)
    monkeypatch.setattr(on_ray, "record_here", lambda jobs, _: recipes.extend(job.recipe for job in jobs) or [])
    on_ray._record_on_node(*node, reuse.own_code_digest(), jobs)
    assert recipes == [""]
