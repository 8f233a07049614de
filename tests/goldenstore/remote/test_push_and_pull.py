import hashlib
import json

import pytest
import torch

from goldenstore.bundle import Bundle
from tests.servers import FileServer
from tests.support import (
    golden,
    record_call,
    write_bundle,
)


def clones(path, seed=0, **sizes):
    generator = torch.Generator().manual_seed(seed)
    tensors = {name: torch.randint(1 << 30, (size,), generator=generator) for name, size in sizes.items()}
    return write_bundle(path, [record_call("torch.clone", tensor, case_id=name) for name, tensor in tensors.items()])


def ids(path):
    with Bundle(path) as bundle:
        return [entry.id for entry in bundle.entries()]


@pytest.fixture
def bundle(tmp_path):
    return clones(tmp_path / "算子 a.h5", small=10, large=500_000)


@pytest.fixture
def server(tmp_path, bundle):
    assert golden("push", bundle, tmp_path / "served" / "b.h5").exit_code == 0
    with FileServer(tmp_path / "served") as running:
        yield running
        running.shutdown()


@pytest.fixture
def target(tmp_path):
    (tmp_path / "here").mkdir()
    return tmp_path / "here" / "b.h5"


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_push_writes_a_checksum_and_overwrites_only_by_force(tmp_path, bundle):
    folder, digest = tmp_path / "shared folder", hashlib.sha256(bundle.read_bytes()).hexdigest()
    assert golden("push", bundle, f"{folder}/").stdout == f"{folder / bundle.name}#sha256={digest}\n"
    assert (folder / f"{bundle.name}.sha256").read_text(encoding="utf-8") == f"{digest}  {bundle.name}\n"
    other = clones(tmp_path / "other.h5", one=1)
    refused = golden("push", other, folder / bundle.name)
    assert (refused.exit_code, "--force" in refused.stderr, ids(folder / bundle.name)) == (2, True, ["small", "large"])
    assert golden("push", other, f"file://{folder / bundle.name}", "--force").exit_code == 0
    assert golden("pull", folder / bundle.name, "-o", tmp_path / "back.h5").exit_code == 0
    assert (ids(tmp_path / "back.h5"), len(list(folder.iterdir()))) == (["one"], 2)


def test_a_damaged_bundle_is_not_pushed(tmp_path, bundle):
    flip(bundle)
    assert golden("push", bundle, tmp_path / "out.h5").exit_code == 2
    assert not (tmp_path / "out.h5").exists()


@pytest.mark.parametrize("ranges", [True, False])
def test_pull_and_ls_over_http(server, bundle, target, ranges):
    server.ranges = ranges
    assert golden("pull", f"{server.url}/b.h5", "-o", target).exit_code == 0
    assert target.read_bytes() == bundle.read_bytes()
    assert golden("ls", f"{server.url}/b.h5").stdout.split() == ["small", "large"]


@pytest.mark.parametrize("fault", ["altered", "altered without a checksum", "cut without a checksum", "pin"])
def test_a_wrong_download_is_refused_and_leaves_nothing(server, target, fault):
    served, url = server.folder / "b.h5", f"{server.url}/b.h5" + f"#sha256={'0' * 64}" * (fault == "pin")
    if "altered" in fault:
        flip(served)
    if "cut" in fault:
        served.write_bytes(served.read_bytes()[:-5000])
    if "without" in fault:
        (server.folder / "b.h5.sha256").unlink()
    assert golden("pull", url, "-o", target).exit_code == 2
    assert list(target.parent.iterdir()) == []


def test_a_cut_download_resumes(server, bundle, target):
    size = bundle.stat().st_size
    server.budget = size * 2 // 3
    assert (golden("pull", f"{server.url}/b.h5", "-o", target).exit_code, target.exists()) == (2, False)
    server.budget, server.sent = None, 0
    assert golden("pull", f"{server.url}/b.h5", "-o", target).exit_code == 0
    assert (target.read_bytes(), list(target.parent.iterdir())) == (bundle.read_bytes(), [target])
    assert server.sent < size * 2 // 3


def test_one_case_is_replayed_without_the_rest_or_the_credentials(server, bundle):
    url = server.url.replace("://", "://someone:hunter2@") + "/b.h5?Signature=hunter3"
    outcome = golden("replay", url, "--device", "cpu", "-k", "small", "--json", "-")
    (case,) = json.loads(outcome.stdout)["cases"]
    assert (case["status"], case["bundle"]) == ("passed", f"{server.url}/b.h5")
    assert server.sent < bundle.stat().st_size / 5
    missing = golden("ls", url.replace("b.h5", "c.h5"))
    assert missing.exit_code == 2 and "hunter" not in outcome.output + missing.output


def test_merge_joins_selects_and_stores_equal_buffers_once(tmp_path, bundle):
    twin, joined = clones(tmp_path / "twin.h5", small=10, same_data=500_000), tmp_path / "joined.h5"
    assert golden("merge", bundle, twin, "-o", joined).exit_code == 0
    assert ids(joined) == ["small", "large", "same_data"]
    assert joined.stat().st_size < 1.01 * bundle.stat().st_size
    assert golden("merge", joined, "-k", "s*a", "-o", joined).exit_code == 0
    assert ids(joined) == ["small", "same_data"]


def test_merge_names_different_cases_with_one_id(tmp_path, bundle):
    outcome = golden("merge", bundle, clones(tmp_path / "other.h5", seed=1, small=10), "-o", tmp_path / "joined.h5")
    assert (outcome.exit_code, "small in" in outcome.stderr, (tmp_path / "joined.h5").exists()) == (2, True, False)


def test_salvage_keeps_what_damage_spared(tmp_path, bundle):
    flip(bundle)
    assert "--salvage" in golden("merge", bundle, "-o", tmp_path / "kept.h5").stderr
    outcome = golden("merge", bundle, "--salvage", "-o", tmp_path / "kept.h5")
    assert (outcome.exit_code, "damaged: large" in outcome.stdout, ids(tmp_path / "kept.h5")) == (0, True, ["small"])


@pytest.mark.parametrize(
    "words",
    [
        ["ls", "https://someone:hun/ter2@127.0.0.1:1/b.h5"],
        ["ls", "http://someone:hun?ter2@127.0.0.1:1/b.h5"],
        ["ls", "s3://KEY:hun/ter2@127.0.0.1/b.h5"],
        ["record", "https://someone:hunter2@127.0.0.1:1/s.yaml", "-o", "b.h5"],
        ["report", "https://127.0.0.1:1/r.json?Signature=hunter2"],
    ],
)
def test_no_message_repeats_a_credential(words):
    outcome = golden(*words)
    assert outcome.exit_code == 2 and "127.0.0.1" in outcome.output
    assert "hun" not in outcome.output and "ter2" not in outcome.output
