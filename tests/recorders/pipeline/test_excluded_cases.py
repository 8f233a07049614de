"""`--exclude` while recording, where the ids of derived cases are not known beforehand."""

import goldenstore
from tests.support import write


def test_a_whole_id_excludes_one_case_and_a_part_excludes_derived_ones(tmp_path):
    suite = """
        cases:
          - {name: a, op: torch.neg, args: &args [{values: [1.0, 2.0]}]}
          - {name: ab, op: torch.neg, args: *args, edges: true}
    """
    path = write(tmp_path / "s.yaml", suite)
    ids = [case.id for case in goldenstore.record_bundle(path, tmp_path / "b.h5", exclude=["s/a", "dim"]).cases]
    assert ids[0] == "s/ab" and len(ids) > 2 and not any("dim" in one for one in ids)
