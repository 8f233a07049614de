"""A disk that is full for a while loses no captured call in silence."""

import resource

import pytest

from goldenstore.recorders.capture.spool import Entry, Spool


@pytest.mark.parametrize("room", [0, 10])
def test_a_call_is_listed_once_there_is_room_again(tmp_path, room):
    spool, entries = Spool(tmp_path), [Entry("a", "torch.neg", 1, skipped="no room"), Entry("b", "torch.neg", 2)]
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        spool.add(entries[0])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert spool.entries() == entries[:1]
    spool.add(entries[1])
    assert Spool(tmp_path).entries() == entries
