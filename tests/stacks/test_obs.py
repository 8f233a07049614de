"""What Huawei OBS needs of an S3 client, shown with a stub on loopback. OBS's own hosts are never looked up."""

import hashlib
import os
import socket

import pytest
import torch

from goldenstore.remote.remote import Remote
from tests.servers import ACCESS_KEY, SECRET_KEY, LiteralStore
from tests.support import golden, record_call, write, write_bundle

pytest.importorskip("s3fs", reason="needs the s3 extra")

OBS = "obs.cn-north-4.myhuaweicloud.com"


@pytest.fixture(autouse=True)
def keys(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))


@pytest.fixture
def stub(tmp_path, monkeypatch):
    (tmp_path / "store").mkdir()
    with LiteralStore(tmp_path / "store") as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(server.certificate))
        yield server
        server.shutdown()


@pytest.fixture
def bundle(tmp_path):
    values = torch.randint(1 << 30, (20_000,), generator=torch.Generator().manual_seed(0))
    return write_bundle(tmp_path / "b.h5", [record_call("torch.clone", values)])


def stored(stub):
    return {path.name: path.read_bytes() for path in (stub.folder / "bucket").iterdir()}


def test_a_store_that_keeps_bodies_as_they_come_gets_the_bundle(stub, bundle):
    digest = hashlib.sha256(bundle.read_bytes()).hexdigest()
    assert golden("push", bundle, "s3://bucket/b.h5").stdout == f"s3://bucket/b.h5#sha256={digest}\n"
    assert stored(stub) == {"b.h5": bundle.read_bytes(), "b.h5.sha256": f"{digest}  b.h5\n".encode()}


@pytest.mark.parametrize(
    "harm",
    [lambda body: b"400\r\n" + body, lambda body: body[:40_000] + bytes(99) + body[40_099:], lambda body: b""],
    ids=["framed", "same size", "empty"],
)
def test_an_altered_upload_gets_no_pin_and_is_removed(stub, bundle, harm):
    stub.alter = lambda name, body: harm(body)
    outcome = golden("push", bundle, "s3://bucket/b.h5")
    assert (outcome.exit_code, outcome.stdout, stored(stub)) == (2, "", {})
    assert "the store altered the upload" in outcome.stderr


def test_an_altered_checksum_file_is_removed(stub, bundle):
    stub.alter = lambda name, body: b"47\r\n" + body if name.endswith(".sha256") else body
    assert (golden("push", bundle, "s3://bucket/b.h5").exit_code, list(stored(stub))) == (2, ["b.h5"])


def test_a_rivals_upload_gets_no_pin_and_is_kept(tmp_path, stub, bundle):
    rival = write_bundle(tmp_path / "rival.h5", [record_call("torch.neg", torch.ones(3))]).read_bytes()
    stub.alter = lambda name, body: rival
    outcome = golden("push", bundle, "s3://bucket/b.h5")
    assert (outcome.exit_code, outcome.stdout, stored(stub)) == (2, "", {"b.h5": rival})


@pytest.fixture
def address(monkeypatch):
    """Gives the URL that a request would go to. Signing a link is done locally, and any use of the network fails."""

    def forbidden(*arguments, **keywords):
        raise AssertionError("the network was used")

    monkeypatch.setattr(socket, "getaddrinfo", forbidden)
    monkeypatch.setattr(socket.socket, "connect", forbidden)

    def signed():
        remote = Remote("s3://bucket/b.h5")
        return remote.files.url(remote.path).partition("?")[0]

    return signed


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (OBS, f"bucket.{OBS}/b.h5"),
        (f"{OBS}:443", f"bucket.{OBS}:443/b.h5"),
        ("obs.eu-west-101.myhuaweicloud.eu", "bucket.obs.eu-west-101.myhuaweicloud.eu/b.h5"),
        ("127.0.0.1:9000", "127.0.0.1:9000/bucket/b.h5"),
        ("obs.example.test", "obs.example.test/bucket/b.h5"),
    ],
)
@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_only_obs_gets_the_bucket_in_the_host_name(monkeypatch, address, variable, host, expected):
    monkeypatch.setenv(variable, f"https://{host}")
    assert address() == f"https://{expected}"


def test_a_profile_may_give_the_endpoint_and_the_style(tmp_path, address):
    profile = f"[default]\nendpoint_url = https://{OBS}\n"
    write(tmp_path / "config", profile)
    assert address() == f"https://bucket.{OBS}/b.h5"
    write(tmp_path / "config", profile + "s3 =\n  addressing_style = path\n")
    assert address() == f"https://{OBS}/bucket/b.h5"
