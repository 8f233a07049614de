"""A folder that is given as a source loses none of its files."""

from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.pipeline.journal import Journal
from goldenstore.recorders.sources.listing import list_plans
from tests.support import write

SUITE = "cases: [{name: n, op: torch.ones, args: [[1]]}]"


def test_a_linked_folder_is_read_once(tmp_path):
    for name in ("suites/own", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
        write(tmp_path / name / "s.yaml", SUITE)
    for link, target in {"alias": "suites/own", "far": "elsewhere", "farther": "elsewhere", "up": "."}.items():
        (tmp_path / "suites" / link).symlink_to(tmp_path / target)
    assert [plan.id for plan in list_plans([str(tmp_path / "suites")], SourceOptions())] == ["far/s/n", "own/s/n"]


def test_a_finished_recording_leaves_other_files_in_its_partial_folder(tmp_path):
    with Journal(tmp_path / "b.h5", resume=False) as journal:
        write(journal.folder / "a.journal", "")
        notes = write(journal.folder / "notes.txt", "mine")
    assert list(journal.folder.iterdir()) == [notes]
