from goldenstore.replay.atb import shared_memory

VARIABLE = "ATB_SHARE_MEMORY_NAME_SUFFIX"


def test_each_group_has_its_own_name_and_removes_only_its_own_semaphore(monkeypatch, tmp_path):
    monkeypatch.setattr(shared_memory, "SEMAPHORES", tmp_path)
    with shared_memory.own_shared_memory() as first:
        with shared_memory.own_shared_memory() as second:
            for suffix in ("", first[VARIABLE], second[VARIABLE]):
                (tmp_path / f"sem.hcclShareMem{suffix}").touch()
        assert {path.name for path in tmp_path.iterdir()} == {"sem.hcclShareMem", f"sem.hcclShareMem{first[VARIABLE]}"}
