"""A whole bundle arrives from a server with odd habits, and replaces only what `pull` may replace."""

import gc

import pytest
import torch

from goldenstore.bundle import BundleWriter, Manifest
from goldenstore.remote.ranged import _RangedFile
from tests.servers import FileServer
from tests.support import golden, record_call


def bundle_of(command, path, size=3):
    values = torch.randint(1 << 30, (size,), generator=torch.Generator().manual_seed(0))
    with BundleWriter.create(path, Manifest(command=command)) as writer:
        writer.add(record_call("torch.clone", values))
    return path


@pytest.fixture
def server(tmp_path):
    pushed = golden("push", bundle_of("record", tmp_path / "b.h5", 100_000), tmp_path / "served" / "b.h5")
    with FileServer(tmp_path / "served") as running:
        running.bundle, running.pin = f"{running.url}/b.h5", "#" + pushed.stdout.strip().rpartition("#")[2]
        running.content = (tmp_path / "b.h5").read_bytes()
        yield running
        running.shutdown()


@pytest.mark.parametrize("answer", [400, 500, "<html>Sign in</html>", "0" * 64, ""])
def test_a_pinned_url_pulls_whatever_its_checksum_file_answers(tmp_path, server, answer):
    if isinstance(answer, int):
        server.statuses["b.h5.sha256"] = answer
    else:
        (server.folder / "b.h5.sha256").write_text(answer)
    assert golden("pull", server.bundle, "-o", tmp_path / "back.h5").exit_code == 2
    assert "checked against its pin" in golden("pull", server.bundle + server.pin, "-o", tmp_path / "back.h5").stdout
    assert (tmp_path / "back.h5").read_bytes() == server.content


@pytest.mark.parametrize(
    ("over_cap", "cap"), [("shortened", 3000), ("refused", 50_000), ("ignored", 50_000), ("refused", 3000)]
)
def test_capped_ranges_are_not_damage(tmp_path, server, over_cap, cap):
    server.over_cap, server.cap = over_cap, cap
    verified = golden("verify", server.bundle)
    assert verified.exit_code == 0, verified.output
    assert golden("pull", server.bundle, "-o", tmp_path / "back.h5").exit_code == 0
    assert (tmp_path / "back.h5").read_bytes() == server.content


def test_pull_replaces_its_like_through_a_link_and_keeps_the_mode(tmp_path, server):
    real, link = bundle_of("record", tmp_path / "old.h5"), tmp_path / "link.h5"
    real.chmod(0o640)
    link.symlink_to(real)
    assert golden("pull", server.bundle, "-o", link).exit_code == 0
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (True, server.content, 0o640)


def test_pull_replaces_saved_failures_only_by_force(tmp_path, server):
    failures = bundle_of("replay", tmp_path / "failures.h5")
    before = failures.read_bytes()
    assert (golden("pull", server.bundle, "-o", failures).exit_code, failures.read_bytes()) == (2, before)
    assert golden("pull", server.bundle, "-o", failures, "--force").exit_code == 0
    assert (failures.read_bytes(), list(tmp_path.glob(".*.download"))) == (server.content, [])


def test_no_garbage_is_collected_while_a_read_holds_h5pys_lock(server, monkeypatch):
    collecting, read_some = set(), _RangedFile._read_some
    monkeypatch.setattr(_RangedFile, "_read_some", lambda *args: collecting.add(gc.isenabled()) or read_some(*args))
    assert golden("verify", server.bundle).exit_code == 0
    assert (collecting, gc.isenabled()) == ({False}, True)
