"""Sharing through a real S3 server on loopback."""

import json

import pytest
import torch

from tests.servers import SECRET_KEY
from tests.support import golden, record_call, write_bundle


@pytest.fixture
def bundle(tmp_path):
    return write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.linspace(1, 2, 1000))])


def test_push_list_replay_and_pull(store, bundle, tmp_path):
    url = "s3://bundles/团队 a/b.h5"
    pinned = golden("push", bundle, url).stdout.strip()
    assert store.cat(f"{url}.sha256").split()[0].decode() == pinned.rpartition("=")[2]
    assert golden("ls", url).stdout == "call\n"
    replayed = golden("replay", pinned, "--device", "cpu", "--json", "-")
    assert json.loads(replayed.stdout)["summary"] == {"passed": 1} and SECRET_KEY not in replayed.output
    assert golden("pull", url, "-o", tmp_path / "back.h5").exit_code == 0
    assert (tmp_path / "back.h5").read_bytes() == bundle.read_bytes()
    assert [golden("push", bundle, url, *force).exit_code for force in ([], ["--force"])] == [2, 0]


@pytest.mark.parametrize("harm", [lambda data: data[:-9], lambda data: data[:-9] + bytes(9)], ids=["cut", "altered"])
def test_a_changed_object_is_refused(store, bundle, tmp_path, harm):
    golden("push", bundle, "s3://bundles/changed.h5", "--force")
    store.pipe_file("bundles/changed.h5", harm(bundle.read_bytes()))
    outcome = golden("pull", "s3://bundles/changed.h5", "-o", tmp_path / "back.h5")
    assert (outcome.exit_code, "does not match" in outcome.stderr, list(tmp_path.iterdir())) == (2, True, [bundle])


def test_a_wrong_key_or_name_gets_a_message(store, monkeypatch):
    assert "no such file" in golden("ls", "s3://bundles/absent.h5").stderr
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "anothersecret")
    outcome = golden("ls", "s3://bundles/absent.h5")
    assert outcome.exit_code == 2 and "anothersecret" not in outcome.output
