"""No message repeats the password or the token of a URL, wherever on the command line the URL was typed."""

import importlib
import socket
import traceback

import click
import pytest

import goldenstore
from goldenstore.cli import COMMANDS
from tests.support import golden

SECRETS = ("hunter", "t0ken")


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A port of our own that refuses connections."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def leaks(*words):
    output = golden(*words).output
    return [output] if any(secret in output.lower() for secret in SECRETS) else []


@pytest.mark.parametrize("password", ["hunter2", "a b'hunter\"2", "a/b@hunter2", "a\\hunter#2", "12/hunter"])
def test_a_word_that_click_cannot_place(host, password):
    url = f"http://me:{password}@{host}/b.h5?sig=t0ken"
    outcome = golden("ls", url, url)
    assert outcome.exit_code == 2 and f"extra argument (http://{host}/b.h5)" in outcome.output
    assert "Usage: golden ls" in outcome.output
    for words in ([url], [f"--{url}"], ["ls", f"--{url}"], ["ls", f"--long={url}"], ["replay", "b", "--jobs", url]):
        assert leaks(*words) == []


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"doctor", "selftest", "ops", "capture"}))
def test_a_url_in_the_place_of_any_value(host, tmp_path, name):
    url = f"http://me:hunter2@{host}/b.h5?sig=t0ken"
    params = importlib.import_module(f"goldenstore.cli.{name}").command.params
    arguments = [param for param in params if isinstance(param, click.Argument)]
    options = [param for param in params if isinstance(param, click.Option) and not param.is_flag]
    required = [word for option in options if option.required for word in (option.opts[0], "out")]
    found = leaks(name, *[url] * len(arguments), *required) + leaks(name, *[url] * 3, *required)
    for option in options:
        if option.name != "ray":  # That value is an address to connect to.
            found += leaks(name, *["missing"] * len(arguments), *required, option.opts[0], url)
    assert found == []
    assert not list(tmp_path.glob("http*"))


def test_the_python_api(host):
    url = f"http://me:hunter2@{host}/b.h5?sig=t0ken"
    for call in (
        lambda: goldenstore.record_bundle(url, "b.h5"),
        lambda: goldenstore.record_bundle("builtin:addmm", url),
        lambda: goldenstore.replay_bundle("b.h5", device="cpu", waivers=url),
        lambda: goldenstore.open_bundle(url),
    ):
        with pytest.raises(goldenstore.GoldenError) as caught:
            call()
        printed = "".join(traceback.format_exception(caught.value))
        assert not any(secret in printed for secret in SECRETS)
