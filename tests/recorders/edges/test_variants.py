"""A variant keeps whatever it does not vary."""

import msgspec
import torch

from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.edges.variants import Parent
from tests.support import record_call


def with_new_field(part, **changes):
    extended = msgspec.defstruct("Extended", [("added", str, "")], bases=(type(part),), kw_only=True)
    return extended(**{**msgspec.structs.asdict(part), **changes}, added="kept")


def test_a_field_added_to_the_model_reaches_variants():
    case, blobs = record_call("torch.neg", torch.ones(3))
    (program,) = case.programs
    program = with_new_field(
        program, buffers=tuple(map(with_new_field, program.buffers)), views=tuple(map(with_new_field, program.views))
    )
    parent = Parent(Draft(msgspec.structs.replace(case, programs=(program,)), list(blobs)), seed=0)

    (derived,) = parent.draft("longer", parent.resized(dict.fromkeys(parent.sizes, 5))).case.programs

    assert derived.views[0].shape == (5,) and not derived.values()
    assert [part.added for part in (derived, *derived.buffers, *derived.views)] == ["kept"] * 3
