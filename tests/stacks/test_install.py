"""Each way of installing golden gives the whole product, outside the checkout and beside Hugging Face's `datasets`."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.support import ROOT

pytest.importorskip("build", reason="needs the dev extra")
pytest.importorskip("datasets", reason="needs Hugging Face's datasets: `make test-stacks` installs it")

ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*words, cwd, **variables):
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A clean repository of the files that git sees, and the sdist and wheel made from it."""
    folder = tmp_path_factory.mktemp("release")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / "source" / name, follow_symlinks=False)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "x"],
    ):
        run("git", *words, cwd=folder / "source")
    run(sys.executable, "-m", "build", "--outdir", folder, "source", cwd=folder)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+file://{folder}/source",
    }


def test_the_wheel_has_every_file_under_one_name(built):
    shipped = {name for name in zipfile.ZipFile(built["wheel"]).namelist() if ".dist-info/" not in name}
    tracked = run("git", "ls-files", "goldenstore", "recorders", "replay", "datasets", cwd=ROOT).splitlines()
    assert shipped - {"goldenstore/native/_passes.abi3.so"} == {
        f"goldenstore/{name.removeprefix('goldenstore/')}" for name in tracked if (ROOT / name).is_file()
    }
    assert "-cp310-abi3-" in built["wheel"].name


@pytest.mark.parametrize(
    ("form", "compiler", "judging"),
    [
        ("wheel", "no-such-compiler", "native"),
        ("sdist", "gcc", "native"),
        ("sdist", "no-such-compiler", "in NumPy"),
        ("git", "gcc", "native"),
        ("git", "no-such-compiler", "in NumPy"),
    ],
)
def test_an_install_runs_the_main_job(built, tmp_path, form, compiler, judging):
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    python, golden = tmp_path / "venv/bin/python", tmp_path / "venv/bin/golden"
    install = ["-m", "pip", "--python", python, "install", "--no-deps", "--no-cache-dir", built[form]]
    run(sys.executable, *install, cwd=tmp_path, CC=compiler)
    # Borrows the dependencies, which are large. A path line does not bring this environment's own golden along.
    packages = next((tmp_path / "venv/lib").glob("python*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    run(golden, "record", "builtin:mm", "-k", "basic", "-o", "b.h5", cwd=tmp_path)
    assert "2 passed" in run(golden, "replay", "b.h5", "--device", "cpu", cwd=tmp_path)
    doctor = subprocess.run([golden, "doctor"], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert re.search(f"judging:? +{judging}", doctor.stdout)
    probe = "import importlib.util as u; print(u.find_spec('goldenstore').origin, u.find_spec('datasets').origin)"
    ours, theirs = run(python, "-c", probe, cwd=tmp_path).split()
    assert ours.startswith(str(packages)) and theirs.startswith(sysconfig.get_path("purelib"))
