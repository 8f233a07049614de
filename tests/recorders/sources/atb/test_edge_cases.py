"""What `record --edges` derives from ATB's rows is held to ATB's rules."""

from dataclasses import replace

import pytest
import torch

from goldenstore.model.edge_families import families_of, split_edge_id
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.edges import derive
from goldenstore.recorders.references.atb.checking import check_row
from goldenstore.recorders.references.atb.rules.cells import with_cells
from goldenstore.recorders.sources.atb.casefile import write_rows
from goldenstore.recorders.sources.atb.edge_cases import check_variant
from goldenstore.recorders.sources.atb.source import draft_row
from tests.recorders.references.atb.drawn_calls import row_of
from tests.support import record_source


def test_variants_are_dense_and_valid_on_every_soc_that_they_require():
    # Only the Ascend310P needs the channels to be a multiple of 32.
    row = row_of("Elewise", {"elewiseType": 17}, "h:2,32 h:32 i8:32")
    parent = draft_row(replace(row, socs=("Ascend910B", "Ascend310P")), "row", SourceOptions())
    variants = [draft.case for draft in derive(parent, 0)]
    assert len({case.programs[0].views[1].shape for case in variants}) > 3
    for case in variants:
        views = case.programs[0].views
        assert "Ascend310P" in case.requires.soc and views[1].shape[0] % 32 == 0, case.id
        assert all(view.strides is None and not view.offset for view in views), case.id
        assert "scalars" not in families_of(split_edge_id(case.id)[1])


def test_an_index_outside_its_axis_is_no_variant_unless_the_user_gave_it():
    verdict = check_row(row_of("Gather", {}, "h:4 i64:2"))
    x, indices = torch.zeros(4), torch.tensor([0, -1])
    with pytest.raises(ValueError, match="indices must hold values from 0 to 3"):
        check_variant([], set(), verdict, [x, indices])
    check_variant([], {"indices"}, verdict, [x, indices])
    check_variant([], set(), verdict, [x, indices.abs()])


def test_a_row_whose_values_must_agree_is_reported_to_have_no_edge_cases(tmp_path):
    row = row_of("Unpad", {}, "i64:2,8 i32:2,1 i64:1,1 i32:2,1")
    write_rows(tmp_path / "cases.csv", [with_cells(replace(row, name="unpad"))])
    _, family = record_source(tmp_path / "cases.csv", edges=True)
    assert (family.status, family.reason) == ("skipped", "no edge case could be derived")
