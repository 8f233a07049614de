"""An output appears whole or not at all, where its name leads, and with the mode that the file had."""

import errno
import json
import os
import resource
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from goldenstore.bundle import Bundle
from goldenstore.files.atomic import replacing
from goldenstore.model.result import Report, Result
from goldenstore.reports.files import FORMATS, write_report
from tests.support import ROOT, golden, golden_process

BUNDLE = ROOT / "tests/fixtures/format-1.h5"
WRITERS = [
    ("merge", BUNDLE, "-o"),
    ("pull", BUNDLE, "-o"),
    ("ls", BUNDLE, "--json"),
    ("generate", "Softmax", "-n", 9, "-o"),
    *(("report", "saved.json", f"--{name}") for name in FORMATS),
]


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = [Result(f"case{number}", "torch.neg", "passed", "") for number in range(50)]
    write_report(Report("judge", cases), "json", Path("saved.json"))


@pytest.mark.parametrize("words", WRITERS, ids=lambda words: f"{words[0]}{words[-1]}")
def test_a_link_stays_a_link_and_the_file_keeps_its_mode(words):
    real, link = Path("store/real"), Path("link")
    real.parent.mkdir()
    link.symlink_to(real)
    assert golden(*words, link).exit_code == 0  # The link leads nowhere yet.
    real.chmod(0o640)
    first = real.stat().st_ino
    assert golden(*words, link).exit_code == 0
    assert link.is_symlink() and real.stat().st_ino != first and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert not list(Path().rglob("*.tmp"))


@pytest.mark.parametrize("words", [("ls", BUNDLE), ("report", "saved.json")], ids=lambda words: words[0])
def test_a_full_disk_leaves_the_old_files_whole(words):
    flags = [word for name in (FORMATS if words[0] == "report" else ["json"]) for word in (f"--{name}", f"out.{name}")]
    assert golden(*words, *flags).exit_code == 0
    before = {path: path.read_bytes() for path in Path().iterdir()}
    process = golden_process(*words, *flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)))
    output = process.communicate()[0]
    assert process.returncode == 2 and "cannot write out.json" in output
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_private_file_is_never_readable_while_it_is_rewritten():
    Path("private").touch(mode=0o600)
    with replacing(Path("private")) as temporary:
        temporary.write_text("new")
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600


def test_a_file_that_is_a_mount_point_is_filled_in_place(monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    Path("mounted").write_text("old")
    monkeypatch.setattr(Path, "replace", busy)
    with replacing(Path("mounted")) as temporary:
        temporary.write_text("new")
    assert Path("mounted").read_text() == "new" and not temporary.exists()


def test_a_pipe_gets_the_content_and_stays_a_pipe():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert golden("generate", "Softmax", "-n", 1, "-o", "pipe").exit_code == 0
    assert os.read(reader, 8) == b"CaseNum|"
    os.close(reader)
    outcome = golden("merge", BUNDLE, "-o", "pipe", "--force")
    assert outcome.exit_code == 2 and "a bundle needs a file" in outcome.output
    assert Path("pipe").is_fifo() and sorted(map(str, Path().iterdir())) == ["pipe", "saved.json"]


def test_a_device_may_take_several_reports():
    controller, terminal = os.openpty()
    name = os.ttyname(terminal)
    write_report(Report("judge", [Result("one", "torch.neg", "passed", "")]), "json", Path("one.json"))
    assert golden("report", "one.json", "--csv", name, "--junit", name).exit_code == 0
    assert Path(name).is_char_device() and os.read(controller, 5) == b"<?xml"
    os.close(controller)
    os.close(terminal)


def test_standard_output_that_is_appended_to_a_log_keeps_the_log():
    log = Path("log")
    log.write_text("earlier\n")
    with log.open("a") as file:
        words = [sys.executable, "-m", "goldenstore", "diff", BUNDLE, BUNDLE, "--json", "/dev/stdout"]
        subprocess.run(words, stdout=file, env={**os.environ, "PYTHONPATH": str(ROOT)}, check=True)
    first, *middle, last = log.read_text().splitlines()
    assert (first, json.loads("".join(middle))["changes"], last) == ("earlier", [], "No case differs.")


def test_a_loop_of_links_is_a_plain_error():
    Path("loop").symlink_to("loop")
    for words in (("ls", BUNDLE, "--json", "loop"), ("ls", "loop")):
        outcome = golden(*words)
        assert outcome.exit_code == 2 and "symbolic links" in outcome.output


def test_a_collection_grows_in_place():
    assert golden("merge", BUNDLE, "-k", "float16", "-o", "all.h5").exit_code == 0
    assert golden("merge", "all.h5", BUNDLE, "-o", "all.h5").exit_code == 0
    with Bundle("all.h5") as grown, Bundle(BUNDLE) as whole:
        assert len(grown) == len(whole)
