import pytest

from goldenstore.replay.doctor import diagnose_cann, examine


@pytest.mark.parametrize(
    ("cann", "torch_npu", "status"),
    [
        ("8.3.RC1", "2.7.1", "ok"),
        ("8.5.0", "2.7.1", "ok"),
        ("8.2.RC1", "2.7.1", "warning"),
        ("8.0.RC3", "2.1.0.post10", "warning"),
        ("8.0.RC3", "2.99.0", "ok"),
        ("unknown", "2.7.1", "warning"),
    ],
)
def test_cann_is_held_against_the_release_of_torch_npu(cann, torch_npu, status):
    assert diagnose_cann(cann, torch_npu).status == status


def test_a_stack_that_crashes_on_import_is_a_diagnosis(monkeypatch, tmp_path):
    (tmp_path / "torch_npu.py").write_text("import os; os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    *working, broken = examine()
    assert [check.part for check in working] == ["python", "judging", "torch"]
    assert broken.status == "problem"
    assert "killed by signal 6" in broken.detail
